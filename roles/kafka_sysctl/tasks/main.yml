- name: Set kernel parameters
  kafka_sysctl:
    values: "{{ kmend_sysctl }}"
    defaults: "{{ kmend_chosen.sysctl | default({}) }}"
    floors: "{{ {'vm.max_map_count': map_count} if 'max_map_count' in kmend_chosen else {} }}"
  vars:
    map_count: "{{ [kmend_chosen.max_map_count, (kmend_nofile or 0) | int, 2 * kmend_kafka.index_files] | max }}"
  when: kmend_sysctl is not none and kmend_kafka.nodes | length > 0

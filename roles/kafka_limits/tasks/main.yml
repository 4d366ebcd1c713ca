- name: Raise the open file limit
  kafka_limits:
    nofile: "{{ kmend_nofile }}"

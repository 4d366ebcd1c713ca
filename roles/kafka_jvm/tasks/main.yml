- name: Set the heap and the JVM's flags
  kafka_jvm:
    heap: "{{ kmend_heap | default(omit) }}"
    default_heap: "{{ kmend_chosen.heap | default(omit) }}"
    flags: "{{ kmend_jvm_flags }}"
    default_flags: "{{ kmend_chosen.jvm_flags | default([]) }}"

# What `kmend plan` and `kmend apply` run in this folder, on the hosts of kmend-inventory.yml.
- name: Tune Kafka's hosts
  hosts: "{{ kmend_hosts }}"
  become: true
  become_user: root
  gather_facts: false
  # A variable that is set here replaces the inventory's. `null` leaves a setting alone.
  # vars:
  #   kmend_profile: balanced  # `none` sets only what is named here
  #   kmend_nofile: 100000
  #   kmend_sysctl: { vm.swappiness: 1 }
  #   kmend_heap: 6g
  #   kmend_jvm_flags: ["-XX:MaxGCPauseMillis=20"]
  #   kmend_properties: { num.io.threads: 16 }
  #   kmend_topics: [{ name: orders, replication_factor: 3 }]
  roles:
    - { role: kafka_topics, tags: [topics] }
    - { role: kafka_limits, tags: [limits] }
    - { role: kafka_sysctl, tags: [sysctl] }
    - { role: kafka_jvm, tags: [jvm] }
    - { role: kafka_properties, tags: [properties] }
    # Restarts the brokers that need it, each only when the cluster can spare it.
    - { role: kafka_roll, tags: [limits, jvm, properties, roll] }

# What `kmend plan` and `kmend apply` run when no playbook is named.
- name: Tune Kafka's hosts
  hosts: "{{ kmend_hosts }}"
  become: true
  become_user: root
  gather_facts: false
  roles:
    # First, so that the later roles count on the replicas that it adds.
    - { role: kafka_topics, tags: [topics] }
    - { role: kafka_limits, tags: [limits] }
    - { role: kafka_sysctl, tags: [sysctl] }
    - { role: kafka_jvm, tags: [jvm] }
    - { role: kafka_properties, tags: [properties] }
    - { role: kafka_roll, tags: [limits, jvm, properties, roll] }

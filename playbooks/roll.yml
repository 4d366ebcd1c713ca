# What `kmend roll` runs.
- name: Restart Kafka
  hosts: "{{ kmend_hosts }}"
  become: true
  become_user: root
  gather_facts: false
  roles: [kafka_roll]

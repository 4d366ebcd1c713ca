# What `kmend undo` runs. It sets `kmend_undo` to the run, and to the users whose journals hold it on each host.
- name: Undo a run
  hosts: "{{ kmend_hosts }}"
  become: true
  become_user: root
  gather_facts: false
  vars:
    journal_users: "{{ kmend_undo.users[inventory_hostname] | default([]) }}"
  tasks:
    - name: Put back what the run kept out of its diffs
      kmend_undo: { run: "{{ kmend_undo.run }}", part: hidden }
      diff: false
      become_user: "{{ item }}"
      loop: "{{ journal_users }}"

    - name: Put back the rest
      kmend_undo: { run: "{{ kmend_undo.run }}", part: shown }
      become_user: "{{ item }}"
      loop: "{{ journal_users }}"

    - name: Restart Kafka where it runs with the run's changes
      kmend_undo: { run: "{{ kmend_undo.run }}", part: restart }

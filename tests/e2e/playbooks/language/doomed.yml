- hosts: all
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - command: mkdir /etc/doomed
    # Brings the hosts into step, where kmend would take one through the play first.
    - { command: "true", run_once: true }
    - block:
        - block:
            - command: test {{ inventory_hostname }} = {{ ansible_play_hosts[0] }}
            - command: touch /etc/doomed/never
          always:
            - command: touch /etc/doomed/inner
      always:
        - copy: { dest: /etc/doomed/outer, content: "" }
    - command: touch /etc/doomed/after

# Every module that Ansible has too, on paths under /etc/work. Both tools must leave the same tree.
- hosts: all
  become: true
  vars:
    work: /etc/work
    odd: "it's \"100%\" $(odd) `x`"
  roles:
    - { role: greeter, greeting: hello }
  tasks:
    - file: { path: "{{ work }}/a/b c", state: directory, owner: admin, mode: "u=rwx,g=rx,o=" }
    - file: { path: "{{ work }}/old", state: absent }
    - file: { path: "{{ work }}/tree", owner: admin, mode: "go-rwx", recurse: true }
    - file: { path: "{{ work }}/touched", state: touch, mode: 0600, modification_time: preserve, access_time: preserve }
    - copy: { dest: "{{ work }}/{{ odd }}", content: "{{ odd }}\n-n \\n é", group: admin, mode: "0440" }
    - copy: { dest: "{{ work }}/data.json", content: { b: [1, true], a: null } }
    - copy: { dest: "{{ work }}/kept", content: new, force: false }
    - copy: { src: "{{ work }}/kept", dest: "{{ work }}/a/", remote_src: true }
    - file: { path: "{{ work }}/link", src: lines, state: link }
    - lineinfile: { path: "{{ work }}/link", regexp: "{{ item.regexp }}", line: "{{ item.line }}" }
      loop:
        - { regexp: "^#?b=", line: b=20 }
        - { regexp: "^z=", line: z=26 }
      register: edits
      notify: count edits
    - lineinfile: { path: "{{ work }}/lines", regexp: '^(c)=(\d)$', line: '\1=\2\2', backrefs: true }
    - lineinfile: { path: "{{ work }}/lines", line: first, insertbefore: BOF }
    - lineinfile: { path: "{{ work }}/lines", line: after-a, insertafter: ^a= }
    - lineinfile: { path: "{{ work }}/lines", search_string: gone, state: absent }
    - lineinfile: { path: "{{ work }}/new/file", line: one, create: true }
    - ansible.posix.sysctl: { name: vm.swappiness, value: 7, sysctl_file: "{{ work }}/sysctl.conf" }
    - community.general.pam_limits:
        { dest: "{{ work }}/limits.conf", domain: kafka, limit_type: "{{ item }}", limit_item: nofile, value: "5000", use_max: true }
      loop: [soft, hard, "-"]
    - command: cat "{{ work }}/lines"
      register: lines
      changed_when: false
    - shell: cat >made; echo "$WHO" >>made
      args: { chdir: "{{ work }}", creates: made, stdin: "{{ odd }}" }
      environment: { WHO: "{{ odd }}" }
    - command: "false"
      register: failure
      ignore_errors: true
      changed_when: false
    - set_fact: { summary: "{{ lines.stdout_lines | length }} {{ failure.rc }} {{ failure is failed }}" }
    - assert: { that: ["'first' in lines.stdout"] }
    - debug: { var: summary }
    - copy: { dest: "{{ work }}/summary", content: "{{ summary }} {{ ansible_facts.os_family }} {{ ansible_facts.memtotal_mb }}" }
      when: failure.rc == 1
    - copy:
        dest: /etc/systemd/system/idle.service
        content: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    - systemd: { name: idle, state: started, enabled: true, daemon_reload: true }
    - wait_for: { path: "{{ work }}/made", search_regex: "^it's", timeout: 5 }
  handlers:
    - name: count edits
      shell: echo {{ edits.results | selectattr('changed') | list | length }} >>{{ work }}/handled

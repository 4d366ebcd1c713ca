# Every keyword, on two hosts. Nothing that is left under /etc/work may depend on the hosts' names.
- hosts: all
  become: true
  vars:
    is_first: "{{ inventory_hostname == ansible_play_hosts_all[0] }}"
    partner: "{{ ansible_play_hosts_all | difference([inventory_hostname]) | first }}"
    lazy: "{{ defined_later }}!"
    layer: play
    seen: []
  vars_files:
    - vars/plain.yml
    - [vars/absent.yml, "vars/{{ ansible_os_family | default('none') }}-{{ plain }}.yml", vars/plain.yml]
  roles:
    - { role: top, flavour: one }
    - { role: top, flavour: one }
    - { role: top, flavour: two }
  tasks:
    - file: path=/etc/work state=directory mode=0777
    - import_tasks: blocks.yml
    - import_tasks: loops.yml
    - import_tasks: includes.yml
    - import_tasks: others.yml
    - import_tasks: results.yml

    - set_fact: { defined_later: later }
    - action: copy dest=/etc/work/by-action content={{ lazy }} mode={{ omit }}
    - action: { module: copy, dest: /etc/work/by-map, content: "{{ typed }}" }
    - { copy: { dest: /etc/work/by-admin, content: "" }, become_user: admin }
    - { shell: echo $WORD >/etc/work/environment, environment: { WORD: word }, no_log: true }
    - { copy: { dest: /etc/work/never, content: "" }, check_mode: true, register: checked, notify: topic }
    - { command: touch /etc/work/never, check_mode: true }
    - { command: touch /etc/work/never creates=/etc/work/never, check_mode: true }
    - { command: "true", check_mode: false, changed_when: false, throttle: 1 }
    - shell: echo >>/etc/work/tries; wc -l </etc/work/tries
      register: tried
      until: tried.stdout | int == 3
      delay: 0
      failed_when: tried.rc != 0
      notify: "for {{ plain }}"
    - { meta: flush_handlers, when: is_first }
    - set_fact: { seen: "{{ seen + [checked.changed, tried.attempts, layer, late] }}" }
    - meta: flush_handlers
    - copy: { dest: /etc/work/seen, content: "{{ seen | to_nice_json }}" }
    - { meta: end_host, when: is_first }
    - copy: { dest: /etc/work/stayed, content: "" }
    - meta: clear_facts
    - copy: { dest: /etc/work/facts, content: "{{ ansible_facts.os_family is defined }}" }
  handlers:
    - { name: "for {{ 'plain' }}", set_fact: { seen: "{{ seen + ['templated'] }}" }, changed_when: true, notify: chained }
    - { name: listens, listen: topic, set_fact: { seen: "{{ seen + ['listened'] }}" } }
    - { name: chained, include_tasks: note.yml, vars: { what: handler } }

- hosts: all
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - { shell: echo batch >>/etc/work/batches, run_once: true }

- hosts: all
  become: true
  gather_facts: false
  tasks:
    - { meta: end_play, when: "inventory_hostname == ansible_play_hosts_all[0]" }
    - copy: { dest: /etc/work/never, content: "" }

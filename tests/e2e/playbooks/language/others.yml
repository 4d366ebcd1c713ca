- { shell: echo once | tee -a /etc/work/once, run_once: true, register: once }
- { set_fact: { shared: "{{ is_first }}" }, run_once: true }
- copy: { dest: /etc/work/own, content: "{{ is_first }}" }
- { command: cat /etc/work/own, delegate_to: "{{ partner }}", register: theirs }
- { slurp: { src: /etc/work/own }, delegate_to: "{{ partner }}", register: slurped }
- lineinfile: { path: /etc/work/gift, line: "from {{ is_first }}", create: true }
  delegate_to: "{{ item }}"
  loop: "{{ ansible_play_hosts_all }}"
  run_once: true
- { set_fact: { given: "{{ is_first }}" }, delegate_to: "{{ partner }}", delegate_facts: true }
- { local_action: "shell echo made >~/made-for-{{ inventory_hostname }}", become: false, run_once: true }
- { command: "cat made-for-{{ ansible_play_hosts_all[0] }} chdir=~/", connection: local, become: false, register: local }
- copy: { src: "{{ lookup('env', 'HOME') }}/made-for-{{ ansible_play_hosts_all[0] }}", dest: /etc/work/made }
- import_tasks: note.yml
  vars: { what: "{{ [theirs.stdout, slurped.content, given, hostvars[partner].given, local.stdout] }}" }
- { import_tasks: note.yml, vars: { what: "{{ once.stdout }} {{ shared }}" } }

- hosts: all
  gather_facts: false
  vars:
    n: 5
    users: [{name: a, keys: [1, 2]}, {name: b}]
  tasks:
    - { debug: "msg=.{{ item }}", with_nested: [[1, 2], [a, [b, c]]] }
    - { debug: "msg=.{{ item }}", with_together: [[1, 2], [a]] }
    - { debug: "msg=.{{ item }}", with_subelements: ["{{ users }}", keys, { skip_missing: true }] }
    - { debug: "msg=.{{ item }}", with_sequence: "start=0 end={{ n }} stride=4 format=k%02d" }
    - { debug: "msg=.{{ item }}", with_sequence: [2-3, count=0, start=2 end=1 stride=-1] }
    - { debug: "msg=.{{ item | basename }}", with_fileglob: ["a*.conf", "files/b*", "none*"] }
    - { debug: "msg=.{{ item | basename }}", with_first_found: ["{{ nowhere }}.conf", absent, b.conf, a.conf] }
    - { debug: "msg=.{{ item }}", with_first_found: [{ files: [absent], skip: true }] }
    - { debug: "msg=.{{ item }}", with_inventory_hostnames: k01 }
    - debug: { msg: ".{{ lookup('first_found', {'files': 'x,a.conf', 'paths': ['files']}) | basename }}" }
    - debug: { msg: ".{{ lookup('template', 'main.j2') }}" }
    - debug: { msg: ".{{ lookup('template', 'child.j2', template_vars={'n': 6}) }}" }
    - debug: { msg: ".{{ lookup('template', 'parts/outer.j2') }}" }

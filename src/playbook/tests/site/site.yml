- hosts: k01
  gather_facts: false
  vars: {owner: play}
  pre_tasks:
    - debug: msg="pre {{ level }} {{ owner }} {{ private is defined }}"
  roles:
    - {role: base, when: false}
    - app
    - app
    - {role: app, param: given, tags: again}
  tasks:
    - block:
        - debug: msg="block {{ owner }} {{ item }}"
          with_items: [[1, 2], 3]
      vars: {owner: block}
      tags: block
    - debug: msg="{{ item.key }}={{ item.value }}"
      with_dict: {a: 1}
      changed_when: true
      notify: [topic, twin]
    - include_role: name=extra
      vars: {level: include}
      tags: outer
    - debug: msg=never
      tags: never
  post_tasks:
    - debug: msg=always
      tags: always
  handlers:
    - {name: listener, listen: topic, debug: msg="handler listener"}
    - {name: second, listen: topic, debug: msg="handler second"}
    - {name: twin, debug: msg="handler twin 1"}
    - {name: twin, debug: msg="handler twin 2"}

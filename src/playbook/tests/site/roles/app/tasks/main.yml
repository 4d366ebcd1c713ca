- debug: msg="app {{ level }} {{ owner }} {{ param }}"
  changed_when: true
  notify: [second, "app : first"]
- import_tasks: more.yml
  vars: {owner: import}

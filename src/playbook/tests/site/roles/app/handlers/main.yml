- name: first
  debug: msg="handler first"

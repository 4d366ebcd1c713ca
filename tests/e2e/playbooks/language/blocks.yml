- block:
    - { name: fails on one, command: "{{ 'false' if is_first else 'true' }}" }
    - { import_tasks: note.yml, vars: { what: not failed } }
  rescue:
    - { import_tasks: note.yml, vars: { what: "{{ ansible_failed_task.name }} {{ ansible_failed_result.rc }}" } }
  always:
    - { import_tasks: note.yml, vars: { what: always } }
- block:
    - block:
        - debug: { msg: "{{ undefined }}" }
        - { import_tasks: note.yml, vars: { what: never } }
      always:
        - { import_tasks: note.yml, vars: { what: inner always } }
    - { import_tasks: note.yml, vars: { what: never } }
  rescue:
    - block:
        - { command: "test {{ item }} != 2", loop: [1, 2, 3], register: items }
      rescue:
        - { import_tasks: note.yml, vars: { what: "{{ items.results | map(attribute='rc') }} {{ items.msg }}" } }
- { debug: { msg: "{{ undefined }}" }, ignore_errors: true }
- { command: "false", failed_when: false, changed_when: false }
- { block: [fail: ~], rescue: [fail: ~], when: false }

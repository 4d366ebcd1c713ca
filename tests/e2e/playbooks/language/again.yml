- set_fact: { rounds: "{{ rounds | default(0) + 1 }}" }
- block:
    - command: test {{ rounds }} -eq 3
  rescue:
    - include_tasks: again.yml

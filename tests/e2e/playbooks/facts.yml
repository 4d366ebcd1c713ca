- name: Look at a host
  hosts: all
  become: true
  vars:
    mine: 5
  tasks:
    - copy:
        dest: /etc/moving
        content: "{{ ansible_date_time }} {{ ansible_memory_mb }} {{ ansible_uptime_seconds }} {{ ansible_mounts }}"
    - copy:
        dest: /etc/ansible/facts.d/late.fact
        content: "#!/bin/sh\necho '{\"made\": \"by the play\"}'\n"
        mode: "755"
    - setup:
    - setup: filter=ansible_processor_c*
      register: filtered
    - package_facts:
    - set_fact: {looped: "{{ looped | default([]) + [item] }}"}
      with_indexed_items: [a, [b]]
    - set_fact: {looped: "{{ looped + [item] }}"}
      with_lines: printf 'c\nd\n'
    - set_fact: {looped: "{{ looped + [item] }}"}
      with_flattened: [[e, [f]], g]
      when: item | lower
    - copy:
        dest: /etc/seen
        content: "{{ seen | to_json }}"
      vars:
        seen:
          facts: "{{ ansible_facts | dict2items | rejectattr('key', 'eq', 'packages') | items2dict }}"
          filtered: "{{ filtered.ansible_facts | select('match', 'ansible_proc') | sort }}"
          packages: {count: "{{ ansible_facts.packages | length }}", sudo: "{{ ansible_facts.packages.sudo[0] }}"}
          local: "{{ ansible_local | to_json(sort_keys=true) }}"
          mount: "{{ ansible_mounts | selectattr('mount', 'eq', '/srv/my data') | list }}"
          mounted: "{{ ansible_mounts | map(attribute='mount') | unique | sort }}"
          interfaces: "{{ ansible_interfaces | sort }}"
          memory: "{{ [ansible_memory_mb.real.total, ansible_memory_mb.swap | sort, ansible_memory_mb.nocache | sort] }}"
          env: "{{ [ansible_env.HOME, ansible_env.USER, ansible_env.SUDO_USER] }}"
          time: "{{ ansible_date_time | dict2items | map(attribute='value') | map('regex_replace', '\\d', '0') | reject('search', 'day') | sort }}"
          times: "{{ ansible_date_time | sort }}"
          looped: "{{ looped }}"
          magic:
            - "{{ [ansible_version.major, ansible_version.minor, ansible_version.full is version('2.19', '>=')] }}"
            - "{{ [ansible_play_name, ansible_play_batch, ansible_ssh_host, ansible_verbosity] }}"
            - "{{ [ansible_inventory_sources, inventory_file] }}"
            - "{{ [vars.mine, vars['ansible_hostname'], 'mine' in vars, vars.nowhere is defined] }}"

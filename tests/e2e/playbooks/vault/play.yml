- hosts: all
  become: true
  gather_facts: false
  vars_files: [whole.yml, inline.yml]
  tasks:
    - copy:
        dest: /etc/mixed
        content: |
          visible=2
          one={{ plain }}
          two={{ odd | quote }} {{ odd | to_json }} {{ [odd] }}
          three={{ inline | b64encode }} {{ ('me:' ~ plain) | b64encode }} {{ nested | to_json | b64encode }}
          four={{ pin }} {{ inline | hash }} {{ inline.lower() }}
          {{ lines | indent(2) }}
    - lineinfile: { path: /etc/context, line: added }
    - copy: { src: copied, dest: /etc/copied }
    - template: { src: rendered.j2, dest: /etc/rendered }
    - copy: { dest: "/etc/{{ plain }}", content: "{{ lookup('file', 'copied') }}" }
    - debug: { msg: "{{ nested }} {{ lines }} {{ plain[:9] }}" }
    - debug: { var: item }
      loop: ["{{ odd }}"]
    - shell: echo {{ odd | quote }} {{ inline }}
      register: said
      check_mode: false
      changed_when: false
    - debug: { var: said }
    - shell: echo {{ plain }} >&2; exit {{ code | default(0) }}

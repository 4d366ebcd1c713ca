- { ping: ~, register: pinged }
- { copy: { dest: /etc/work/checked, content: "good\n", mode: "0640", validate: "grep -q good %s" }, register: copied }
- { lineinfile: { path: /etc/work/checked, line: bad, validate: "sh -c '! grep bad %s'" }, ignore_errors: true }
- { lineinfile: { path: /etc/work/checked, line: more, backup: true }, register: added }
- { command: "mv {{ added.backup }} /etc/work/backup" }
- { lineinfile: { path: /etc/work/checked, regexp: o, state: absent }, register: removed }
- { command: "true", changed_when: undefined, register: unjudged, ignore_errors: true }
- { include_vars: { file: merged.yml, hash_behaviour: merge } }
- { debug: { var: whole }, register: shown, loop: [1], loop_control: { loop_var: "{{ plain }}" } }
- import_tasks: note.yml
  vars:
    what:
      - "{{ [pinged.ping, copied.checksum, copied.size, copied.mode, added.msg, removed.msg, removed.found] }}"
      - "{{ [unjudged.failed, unjudged.rc, shown.results[0].whole, shown.results[0].plain] }}"

# Modules that edit files or look at them. The results of the first run go to files, which must be the same too.
- hosts: all
  become: true
  gather_facts: false
  vars:
    work: /etc/work
    volatile: [atime, mtime, ctime, inode, dev, nlink, blocks, block_size, device_type, disk_usage_bytes]
  tasks:
    - blockinfile:
        path: "{{ work }}/{{ item.path | default('blocks') }}"
        block: "{{ item.block | default(omit) }}"
        marker: "{{ item.marker | default(omit) }}"
        insertafter: "{{ item.after | default(omit) }}"
        insertbefore: "{{ item.before | default(omit) }}"
        prepend_newline: "{{ item.spaced | default(omit) }}"
        append_newline: "{{ item.spaced | default(omit) }}"
        state: "{{ item.state | default(omit) }}"
        create: true
        mode: "0640"
      loop:
        - { block: "it's\n  $(two)" }
        - { block: "c=1\n", marker: "; {mark} c", after: ^b=, spaced: true }
        - { block: top, marker: "; {mark} top", before: BOF }
        - { block: d=1, marker: "; {mark} d", before: '(?m)^b=1\n\[two' }
        - { path: stale, block: new }
        - { path: stale, block: new }
        - { path: unwanted, state: absent }
        - { path: tree/new/made.conf, block: key=2 }
      register: blocks
    - ansible.builtin.replace: { dest: "{{ work }}/words", regexp: '^(b)=1$', replace: '\1=$2', after: '\[one\]', before: '\[two\]' }
      register: section
    - replace: { path: "{{ work }}/words", regexp: '^(?P<key>\w)=1\n', replace: '\g<key>: one\n', owner: admin }
      register: everywhere
    - replace: { path: "{{ work }}/words", regexp: last, after: absent }
      register: nowhere
    - file: { path: "{{ work }}/tree/old", state: absent }
    - slurp: { src: "{{ work }}/{{ item }}" }
      loop: [words, bytes]
      register: slurped
    - stat:
        path: "{{ work }}/{{ item.path }}"
        follow: "{{ item.follow | default(false) }}"
        checksum_algorithm: "{{ item.sum | default(omit) }}"
        get_mime: false
        get_attributes: false
      loop:
        - path: words
        - { path: tree/large, sum: sha256 }
        - path: tree/link
        - { path: tree/link, follow: true, sum: md5 }
        - path: tree/broken
        - path: tree/new
        - path: tree/old/gone.conf
      register: stats
    - find:
        paths: "{{ work }}/tree,{{ work }}/missing"
        patterns: "{{ item.patterns | default(omit) }}"
        excludes: "{{ item.excludes | default(omit) }}"
        use_regex: "{{ item.regex | default(omit) }}"
        file_type: "{{ item.type | default(omit) }}"
        recurse: "{{ item.recurse | default(true) }}"
        depth: "{{ item.depth | default(omit) }}"
        hidden: "{{ item.hidden | default(omit) }}"
        age: "{{ item.age | default(omit) }}"
        size: "{{ item.size | default(omit) }}"
        contains: "{{ item.contains | default(omit) }}"
        get_checksum: true
      loop:
        - { patterns: "*.conf,*.log", excludes: "b*", hidden: true }
        - { type: any, recurse: false }
        - { type: directory, depth: 1 }
        - { patterns: ['[a-c]\.'], regex: true, age: -1d }
        - { size: 200k }
        - { contains: key=2 }
      register: finds
    - fail: { msg: "no {{ work }}" }
      when: stats.results[0].stat.exists
      register: failure
      ignore_errors: true
    - service_facts:
    - copy:
        dest: "{{ work }}/results/looks"
        force: false
        content: |
          {% for it in blocks.results + [section, nowhere] %}
          edit {{ it.changed }} {{ it.msg.split()[:2] if it.changed else '' }}
          {% endfor %}
          {{ everywhere.changed }} {{ everywhere.rc }}
          {% for it in slurped.results %}
          slurp {{ it.source }} {{ it.encoding }} {{ it.content }}
          {% endfor %}
          {% for it in stats.results %}
          {% for key, value in it.stat | dictsort if key not in volatile and not (key == 'size' and it.stat.isdir) %}
          stat {{ it.item.path }} {{ key }} {{ value }}
          {% endfor %}
          {% endfor %}
          {{ stats.results[3].stat.mtime }}
          {% for it in finds.results %}
          find {{ it.item }} {{ it.matched }} {{ it.skipped_paths }}
          {% for file in it.files | sort(attribute='path') %}
          {{ file.path }} {{ file.mode }} {{ file.pw_name }} {{ file.isdir }} {{ file.checksum | default('') }}
          {% endfor %}
          {% endfor %}
          fail {{ failure.failed }} {{ failure.msg }}
          {% for name in ['ssh', 'getty@', 'apt-daily', 'systemd-sysctl', 'hwclock', 'rescue'] %}
          {{ ansible_facts.services[name ~ '.service'] | dictsort | map('join', '=') | join(' ') }}
          {% endfor %}
          {{ 'kafka.service' in services }}

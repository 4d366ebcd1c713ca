# Modules that act through commands. The results of the first run go to files, which must be the same too.
- hosts: all
  become: true
  gather_facts: false
  vars:
    work: /etc/work
    www: http://127.0.0.1:8000
  tasks:
    - group: { name: "{{ item.name }}", gid: "{{ item.gid | default(omit) }}", system: true, state: "{{ item.state | default(omit) }}" }
      loop: [{ name: app }, { name: app }, { name: renumbered, gid: 3100 }, { name: unwanted, state: absent }]
      register: made_groups
    - user: { name: app, system: true, shell: /usr/sbin/nologin, createhome: false, password: $6$salt$hunter2 }
      register: namesake
    - user: { name: worker, uid: 3200, group: app, groups: [users, renumbered], home: /etc/work/homes/worker, comment: "it's $(me)" }
      register: created
    - user: { name: changed, group: app, groups: "users,video", shell: /bin/bash, home: /etc/work/changed }
      register: modified
    - user: { name: changed, groups: video, append: true }
      register: unmodified
    - user: { name: leaver, state: absent, remove: true }
      register: removed

    - apt: { name: [fresh, pinned=1, kept, any-provider], update_cache: true, install_recommends: false, force_apt_get: true }
      register: installed
    - apt: { pkg: upgraded, state: latest, cache_valid_time: 3600 }
      register: upgraded
    - package: { name: [removed, never-there], state: absent }
      register: uninstalled
    - dnf: { name: "{{ item.name }}", state: "{{ item.state }}", enablerepo: lab, disable_gpg_check: true, use_backend: dnf4 }
      loop:
        - { name: [fresh, pinned-1], state: present }
        - { name: "upgraded,fresh", state: latest }
        - { name: "pinned-1*", state: installed }
      register: rpms
    - yum: { name: [removed, never-there], state: absent, enablerepo: lab, use_backend: dnf4 }
      register: erased

    - get_url:
        url: "{{ www }}/{{ item.url | default('file.txt') }}"
        dest: "{{ work }}/got/{{ item.dest }}"
        checksum: "{{ item.checksum | default(omit) }}"
        force: "{{ item.force | default(omit) }}"
        mode: "{{ item.mode | default(omit) }}"
        owner: "{{ item.owner | default(omit) }}"
        timeout: 20
      loop:
        - { url: app.tgz, dest: "", mode: "0640", owner: app }
        - { dest: stale, checksum: "sha512:{{ www }}/sums" }
        - { dest: kept, checksum: "md5:814FA5CA98406A903E22B43D9B610105", mode: "0444" }
        - { dest: forced, force: true }
        - { dest: forced, force: true }
        - { dest: plain }
      register: downloads
    - get_url: { url: "{{ www }}/{{ item.url }}", dest: "{{ work }}/got/never", checksum: "{{ item.checksum }}" }
      loop: [{ url: file.txt, checksum: "sha1:ab" }, { url: missing, checksum: "" }]
      register: refused
      ignore_errors: true
      changed_when: false
      tags: every_run
    - unarchive: { src: "{{ work }}/got/app.tgz", dest: "{{ work }}/owned", copy: false, owner: app, group: app, mode: o-rx }
      loop: [1, 2]
      register: unpacked
    - unarchive: { src: "{{ www }}/app.tgz", dest: "{{ work }}/stripped", remote_src: true, extra_opts: [--strip-components=1], group: app }
    - unarchive: { src: /srv/www/app.zip, dest: "{{ work }}/zipped", remote_src: true, creates: "{{ work }}/zipped/bin", owner: app }
    - unarchive: { src: local.tgz, dest: "{{ work }}/local" }
    - copy:
        dest: "{{ work }}/results/changes"
        force: false
        content: |
          {% for it in made_groups.results %}
          group {{ it.changed }} {{ it.name }} {{ it.state }} {{ it.gid | default('') }}
          {% endfor %}
          {% for it in [namesake, created, modified, unmodified, removed] %}
          {% for key in ['changed', 'name', 'state', 'uid', 'group', 'groups', 'home', 'shell', 'comment'] %}
          user {{ key }} {{ it[key] | default('') }}
          {% endfor %}
          {% endfor %}
          apt {{ installed.changed }} {{ installed.cache_updated }} {{ upgraded.changed }} {{ upgraded.cache_updated }} {{ uninstalled.changed }}
          dnf {{ (rpms.results + [erased]) | map(attribute='changed') | list }}
          {% for it in downloads.results + unpacked.results %}
          {{ it.changed }} {{ it.dest }}
          {% endfor %}

    - uri:
        url: "{{ item.url }}"
        method: "{{ item.method | default(omit) }}"
        body: "{{ item.body | default(omit) }}"
        body_format: "{{ item.format | default(omit) }}"
        headers: "{{ item.headers | default(omit) }}"
        user: "{{ item.user | default(omit) }}"
        password: "{{ 'hunter2' if item.user is defined else omit }}"
        force_basic_auth: "{{ item.user is defined }}"
        status_code: [200, 201]
        return_content: true
      loop:
        - { url: "{{ www }}/moved" }
        - { url: "{{ www }}/echo?k=hunter3", method: POST, body: { a: [1, "é\"\\"] }, format: json, user: me, headers: { X-Odd: 'a "b" \c' } }
        - { url: "{{ www }}/echo", method: PUT, body: { a b: "c&d" }, format: form-urlencoded }
        - { url: "{{ www }}/missing" }
        - { url: "http://127.0.0.1:8001/" }
      register: requests
      ignore_errors: true
      changed_when: false
      tags: every_run
    - tempfile: { state: directory, path: /srv, prefix: lab., suffix: .d }
      register: temporary
      changed_when: false
      tags: every_run
    - raw: stat -c '%a %F' {{ temporary.path }} && rmdir {{ temporary.path }}
      register: looked
      changed_when: false
      tags: every_run
    - pause: { seconds: 1 }
      register: paused
      tags: every_run
    - copy:
        dest: "{{ work }}/results/requests"
        force: false
        content: |
          refused {{ refused.results | map(attribute='failed') | list }}
          {% for it in requests.results %}
          uri {{ it.status }} {{ it.failed | default(false) }} {{ it.url }} {{ it.redirected }} {{ it.json | default('') }} {{ it.x_lab_name | default('') }}
          {{ it.content }}
          {% endfor %}
          {{ temporary.path is match('/srv/lab\\.\\w{8}\\.d$') }} {{ looked.rc }} {{ looked.stdout_lines }}
          pause {{ paused.changed }} {{ paused.rc }}
      tags: every_run

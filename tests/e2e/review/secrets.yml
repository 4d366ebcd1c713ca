# Every secret starts with PLANTED. `plain` comes from a vault.
- hosts: all
  become: true
  gather_facts: false
  vars:
    kmend_profile: none
    kmend_heap: 400m
    kmend_jvm_flags: ["-Djavax.net.ssl.keyStorePassword=PLANTED-new-flag", "-Dvaulted={{ plain }}"]
    kmend_properties:
      num.partitions: 4
      ssl.key.password: PLANTED-new-password
      sasl.jaas.config: a.PlainLoginModule required username="u" password="PLANTED-new-jaas";
      metrics.reporter.api.token: PLANTED-new-token
      plugin.pin: "{{ plain }}"
  pre_tasks:
    - fail: { msg: "token=PLANTED-error {{ plain }}" }
      when: fails is defined
  roles: [kafka_jvm, kafka_properties, kafka_roll]
  tasks:
    - replace: { path: /etc/jaas.conf, regexp: 'username="old"', replace: 'username="new"' }
    - lineinfile: { path: /etc/broker.pem, line: "# rotated" }
    - lineinfile: { path: /etc/jmxremote.password, regexp: ^admin, line: admin PLANTED-new-jmx }
    - copy: { dest: /etc/agent.yml, content: "url: https://u:PLANTED-url@a\nauth:\n  token: PLANTED-yaml\n" }
    - copy: { dest: /etc/quiet, content: PLANTED-no-log }
      no_log: true
    - shell: echo password=PLANTED-shell {{ plain }} >/etc/said
      args: { creates: /etc/said }
      environment: { DB_PASSWORD: PLANTED-environment }
    - command: { cmd: tee /etc/fed, stdin: password=PLANTED-stdin, creates: /etc/fed }
    - debug: { msg: "secret=PLANTED-debug {{ plain }}" }

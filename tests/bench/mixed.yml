# A second workload, with loops, registered results and commands. mixed.py is its twin for pyinfra.
- name: Prepare client settings
  hosts: brokers
  become: true
  gather_facts: false
  vars:
    folder: /etc/kafka/clients
    clients: [billing, search, audit, metrics]
  tasks:
    - name: Find Kafka's user id
      ansible.builtin.command: id -u kafka
      register: uid
      changed_when: false
    - name: Create a folder for each client
      ansible.builtin.file:
        path: "{{ folder }}/{{ item }}"
        state: directory
        mode: "0755"
      loop: "{{ clients }}"
    - name: Write each client's settings
      ansible.builtin.copy:
        dest: "{{ folder }}/{{ item }}/client.properties"
        owner: kafka
        mode: "0640"
        content: |
          client.id={{ item }}-{{ uid.stdout }}
          bootstrap.servers={{ inventory_hostname }}:9092
      loop: "{{ clients }}"
    - name: Keep the first broker settings
      ansible.builtin.command:
        cmd: cp /etc/kafka/server.properties /etc/kafka/server.properties.first
        creates: /etc/kafka/server.properties.first
    - name: Read the node id
      ansible.builtin.command: sed -n s/^node.id=//p /etc/kafka/server.properties
      register: node
      changed_when: false
    - name: Name the rack
      ansible.builtin.lineinfile:
        path: /etc/kafka/server.properties
        regexp: ^broker.rack=
        line: broker.rack=rack{{ node.stdout }}
      when: node.stdout != ""

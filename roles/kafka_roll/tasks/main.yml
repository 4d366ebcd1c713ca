- name: Restart Kafka
  kafka_roll:
    all: "{{ kmend_roll_all | default(false) }}"

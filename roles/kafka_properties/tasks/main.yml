- name: Set the broker's properties
  kafka_properties:
    values: "{{ kmend_properties }}"
    defaults: "{{ kmend_chosen.properties | default({}) }}"
    floors: "{{ kmend_chosen.property_floors | default({}) }}"
    floors_from_brokers: 3
  when: kmend_properties is not none

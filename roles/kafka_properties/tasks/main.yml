- name: Set the broker's properties
  kafka_properties:
    values: "{{ kmend_properties }}"
    defaults: "{{ kmend_chosen.properties | default({}) }}"
    floors: "{{ kmend_chosen.property_floors | default({}) }}"
    floors_from_brokers: 3
    racks: "{{ (kmend_chosen.requires | default({})).racks | default(omit) }}"
    spare_replicas: "{{ (kmend_chosen.requires | default({})).spare_replicas | default(omit) }}"
  when: kmend_properties is not none

- name: Check the profile's name
  assert:
    that: (kmend_profile or 'none') in kmend_profiles
    fail_msg: "there is no profile `{{ kmend_profile }}`; kmend_profile is one of {{ kmend_profiles | join(', ') }}"

- name: Find Kafka
  kafka_facts:

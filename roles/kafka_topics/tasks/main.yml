# It runs with no topics too, to finish a reassignment that an earlier run began.
- name: Declare the topics
  kafka_topic:
    topics: "{{ kmend_topics }}"
    throttle: "{{ kmend_topic_throttle }}"

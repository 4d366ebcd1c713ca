# Each entry has a `name` or a pattern, and any of `partitions`, `replication_factor` and `config`.
kmend_topics: []
# Bytes a second that each broker spends on copying new replicas: 50 MiB, two fifths of a link of 1 Gbit/s.
kmend_topic_throttle: 52428800

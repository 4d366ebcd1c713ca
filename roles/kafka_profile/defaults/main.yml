# The values that the other kafka_* roles set. The kmend_* variables are merged over them.
kmend_profile: balanced

kmend_profiles:
  none: {}
  balanced:
    # Every log segment and every connection takes a descriptor.
    nofile: 100000
    # 0 would rather have the kernel kill the broker than swap at all.
    sysctl:
      vm.swappiness: 1
    # Each segment maps two index files; the floor grows with their count.
    max_map_count: 262144
    # Kafka lives on the page cache, so the heap takes at most half of the memory.
    heap: 6g
    # Apache's own example for a busy cluster.
    jvm_flags:
      - -XX:MetaspaceSize=96m
      - -XX:+UseG1GC
      - -XX:MaxGCPauseMillis=20
      - -XX:InitiatingHeapOccupancyPercent=35
      - -XX:G1HeapRegionSize=16M
      - -XX:MinMetaspaceFreeRatio=50
      - -XX:MaxMetaspaceFreeRatio=80
      - -XX:+ExplicitGCInvokesConcurrent
      - -Djava.awt.headless=true
    properties:
      # An out-of-sync leader loses acknowledged records.
      unclean.leader.election.enable: false
      # A broker hands its leaders over before it stops.
      controlled.shutdown.enable: true
    # With three brokers or more: one may be down, and a write is still on two disks.
    property_floors:
      default.replication.factor: 3
      min.insync.replicas: 2

kmend_chosen: "{{ kmend_profiles[kmend_profile or 'none'] }}"
kmend_nofile: "{{ kmend_chosen.nofile | default(none) }}"
kmend_sysctl: {}
kmend_jvm_flags: []
kmend_properties: {}

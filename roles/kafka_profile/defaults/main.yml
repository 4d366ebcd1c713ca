# The values that the other kafka_* roles set. The kmend_* variables are merged over them.
# `why` has the reason for each value, `audit` what `kmend audit` expects, and `clients` what `--client` checks.
kmend_profile: balanced

kmend_profiles:
  balanced: &balanced
    gives_up: The last of the speed, and acks=all writes while two of a partition's three replicas are down.
    nofile: 100000
    sysctl: &sysctl
      vm.swappiness: 1
    # A floor, which grows with the count of index files.
    max_map_count: 262144
    heap: 6g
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
    properties: &properties
      unclean.leader.election.enable: false
      controlled.shutdown.enable: true
    # With three brokers or more.
    property_floors: &floors
      default.replication.factor: 3
      min.insync.replicas: 2
    why: &why
      nofile: Every log segment and every connection takes a descriptor.
      vm.swappiness: A broker that swaps stalls, and with 0 the kernel would rather kill it than swap at all.
      vm.max_map_count: Each segment maps two index files, and a broker that runs out of maps dies.
      heap: Kafka lives on the page cache, so the heap takes at most half of the memory.
      -XX:MetaspaceSize: Room for Kafka's classes, so that loading them sets off no collection.
      -XX:+UseG1GC: G1 keeps pauses short on a heap of several gigabytes.
      -XX:MaxGCPauseMillis: Every request waits while the collector pauses the broker.
      -XX:InitiatingHeapOccupancyPercent: Marking starts early enough to finish before the heap is full.
      -XX:G1HeapRegionSize: Batches of a few megabytes stay ordinary objects, which are cheap to collect.
      -XX:MinMetaspaceFreeRatio: The space for classes grows in few steps, each of which costs a collection.
      -XX:MaxMetaspaceFreeRatio: The space for classes does not shrink only to grow again.
      -XX:+ExplicitGCInvokesConcurrent: A call to System.gc() does not stop the broker for a full collection.
      -Djava.awt.headless: A server has no display for a library to look for.
      unclean.leader.election.enable: An out-of-sync leader loses acknowledged records.
      controlled.shutdown.enable: A broker hands its leaders over before it stops.
      default.replication.factor: With three replicas one broker may be down, and a write is still on two disks.
      min.insync.replicas: An acknowledged write is on two disks, so it outlives one of them.
    audit: &audit
      replication_factor: 3
      min_insync_replicas: 2
      racks: 3
      # What to propose for num.partitions.
      partitions: 6
      most_replicas_per_broker: 4000
    # By Java's names. `value` is proposed; it passes, as do those under `also`, and those from `least` to `most`.
    clients: &clients
      producer: &producer
        acks: { value: all, why: "Only acks=all waits until the min ISR has a record." }
        retries: { value: 2147483647, least: 1, why: "With none, each change of leader fails sends." }
      consumer: &consumer
        enable.auto.commit:
          { value: true, also: [false], why: "The default commits will do where a record may be seen twice." }

  durability:
    <<: *balanced
    gives_up: Latency, since each write waits for other racks, and topics that appear when they are first used.
    properties:
      <<: *properties
      auto.create.topics.enable: false
    requires:
      racks: 3
      # default.replication.factor stays this far above the min ISR.
      spare_replicas: 1
    why:
      <<: *why
      auto.create.topics.enable: A mistyped name fails, and no record goes to a topic that nobody reads.
      default.replication.factor: One more than the min ISR, and at least three, so that a broker may be down.
      racks: With replicas in three racks, the loss of one leaves two copies.
      spare_replicas: With no replica above the min ISR, every restart stops acks=all writes.
    clients:
      producer:
        <<: *producer
        enable.idempotence: { value: true, why: "A retry then neither repeats a record nor reorders it." }
        retries: { value: 2147483647, least: 50, why: "A send must outlast a change of leader." }
      consumer:
        enable.auto.commit: { value: false, why: "A timer may commit a record that has not been processed." }

  availability:
    <<: *balanced
    gives_up: Durability. An acknowledged record may be on one disk only, and is lost with it.
    properties:
      <<: *properties
      min.insync.replicas: 1
    property_floors:
      default.replication.factor: 2
    why:
      <<: *why
      min.insync.replicas: Writes go on while any one replica is in sync.
      default.replication.factor: A second replica takes over when a broker is down.
    audit: { <<: *audit, replication_factor: 2, min_insync_replicas: 1 }
    clients:
      producer:
        <<: *producer
        acks: { value: 1, why: "A slow follower then holds up no write." }
      consumer:
        <<: *consumer
        session.timeout.ms: { value: 90000, least: 60000, why: "A short outage then sets off no rebalance." }
        max.poll.interval.ms: { value: 600000, least: 360000, why: "A slow batch then sets off no rebalance." }

  throughput:
    <<: *balanced
    gives_up: Latency, since records wait for their batch, and more of the unwritten data when a host loses power.
    sysctl:
      <<: *sysctl
      vm.dirty_writeback_centisecs: 2000
      vm.dirty_expire_centisecs: 6000
      vm.dirty_background_ratio: 5
      vm.dirty_ratio: 60
    property_floors:
      <<: *floors
      num.partitions: 12
    why:
      <<: *why
      vm.dirty_writeback_centisecs: The flusher wakes every 20 s, not every 5 s, and writes longer runs.
      vm.dirty_expire_centisecs: A page may wait for three rounds of the flusher before it must be written.
      vm.dirty_background_ratio: Under load writing starts early, so that the rarer flushes stay small.
      vm.dirty_ratio: A burst fills the page cache before the kernel makes the broker wait for the disk.
      num.partitions: More partitions spread a topic over more disks and more consumers.
    audit: { <<: *audit, partitions: 12 }
    clients:
      producer:
        <<: *producer
        acks: &acknowledged { value: all, also: [1], why: "With acks=0 a producer never learns of a lost record." }
        batch.size: { value: 131072, least: 32000, most: 524288, why: "Large batches take fewer requests." }
        linger.ms: { value: 20, least: 5, most: 100, why: "A batch needs time to fill." }
        compression.type: { value: lz4, also: [zstd], why: "These save network and disk for little CPU." }
        buffer.memory: { value: 134217728, least: 64000000, why: "Each partition fills a large batch of its own." }
      consumer:
        <<: *consumer
        fetch.min.bytes: { value: 100000, least: 5, why: "The broker answers when it has a full load." }
        fetch.max.wait.ms: { value: 2500, least: 2500, most: 5000, why: "A fetch needs time to fill." }
        max.partition.fetch.bytes:
          { value: 5242880, least: 5000000, most: 10485760, why: "One fetch then carries many large batches." }

  latency:
    <<: *balanced
    gives_up: Throughput. Small, uncompressed requests cost more CPU, network and disk for each record.
    properties:
      <<: *properties
      num.partitions: 3
    why:
      <<: *why
      num.partitions: Each partition adds to a round of replication, which an acks=all write waits for.
    audit: { <<: *audit, partitions: 3, most_replicas_per_broker: 1000 }
    clients:
      producer:
        <<: *producer
        acks: *acknowledged
        batch.size: { value: 16384, most: 16384, why: "A small batch is soon sent and soon copied." }
        linger.ms: { value: 0, why: "A record leaves at once." }
        compression.type: { value: none, why: "Compressing takes time at both ends." }
      consumer:
        <<: *consumer
        fetch.min.bytes: { value: 1, why: "The broker answers as soon as it has a record." }

  none:
    gives_up: All tuning. Only what the kmend_* variables name is set.
    audit: *audit
    clients: *clients

kmend_chosen: "{{ kmend_profiles[kmend_profile or 'none'] }}"
kmend_nofile: "{{ kmend_chosen.nofile | default(none) }}"
kmend_sysctl: {}
kmend_jvm_flags: []
kmend_properties: {}

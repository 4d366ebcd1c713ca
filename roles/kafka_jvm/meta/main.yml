dependencies: [kafka_profile]

- debug: msg="extra {{ private }} {{ level }}"
- debug: msg=tagged
  tags: inner

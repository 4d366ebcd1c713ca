level: base-default

names: [one, two]

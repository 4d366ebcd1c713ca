below: true

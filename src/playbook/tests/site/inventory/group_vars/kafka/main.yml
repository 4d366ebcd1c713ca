address: "{{ inventory_hostname_short }}:9092"
rack: group

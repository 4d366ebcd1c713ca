- set_fact: { seen: "{{ seen + [[letter, at, ansible_loop]] }}" }
  loop: [a, b, c]
  loop_control: { loop_var: letter, index_var: at, extended: true, label: x, pause: 0.01, break_when: letter == 'b' }
- { set_fact: { seen: "{{ seen + [item] }}" }, with_items: [[1, 2], 3] }
- { set_fact: { seen: "{{ seen + [item] }}" }, with_dict: { a: 1 } }
- { set_fact: { seen: "{{ seen + [item] }}" }, with_nested: [[1], [a, b]] }
- { set_fact: { seen: "{{ seen + [item] }}" }, with_together: [[1], [a, b]] }
- { set_fact: { seen: "{{ seen + [item] }}" }, with_sequence: count=2 }
- { set_fact: { seen: "{{ seen + [item.1] }}" }, with_subelements: [[{ all: [x, y] }], all] }
- { set_fact: { seen: "{{ seen + [item | basename] }}" }, with_fileglob: vars/plain* }
- { debug: ~, loop: [] }

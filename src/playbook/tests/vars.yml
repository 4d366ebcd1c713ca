n: 5
s: "5"
word: Kafka
nothing: null
l: [a, 1, null, true]
nums: [3, 1, 2]
d: {b: 1, a: {x: [1, 2]}}
people: [{name: a, age: 3}, {name: b}]
lazy: "{{ n + 1 }}"
broken: "{{ nowhere }}"
half: {ok: "{{ n }}", bad: "{{ nowhere }}"}
own: {a: 1, b: "{{ own.a + 1 }}"}
cycle: "{{ cycle }}"
raw: !unsafe "{{ n }}"
done: {changed: true, failed: false}
scalars: [yes, No, OFF, y, 0644, 0o644, 0999, 1_000, 1:30, 9092:9092, 1e3, 1.0e+3, 3.10, 0x1F, -0b11, ~, "no", .5, -.5, +1, 1., !!str 1]
base: &base {a: 1, b: 2}
merged: {b: 3, <<: *base, c: 4}

//! This layer's part in `crate::fuzz`.

use std::sync::{Arc, LazyLock};

use super::*;
use crate::model::Location;

const INVENTORY: &str =
    "k[01:03].example:22 a='[1, {\"b\": None}]' # c\n[kafka:children]\nb\n[b]\nk2\n[b:vars]\nx=1.5\n";

pub fn samples() -> Vec<Vec<u8>> {
    let samples = [
        INVENTORY,
        "all:\n  hosts:\n    k[a:c]: &x {a: 0o7, b: [yes, 1:30, !unsafe '{{']}\n    j:\n      <<: *x\n  vars:\n    t: |\n      a\n",
        "[defaults]\ninventory = a, ~/b ; c\n  d\n# e\nroles_path: '$HOME'\n",
        r#"{"a": {"hosts": ["h"], "children": ["b"], "vars": {"v": {"__ansible_unsafe": "x"}}}, "b": ["i"], "_meta": {"hostvars": {"h": {}}}}"#,
        include_str!("tests/vault.txt"),
        "{{ q('sequence', 'start=1 count=3 format=%02d', '1-9/2:a%d') | shuffle(seed='a') | to_yaml | from_yaml }}",
        "{{ 'a-b c' | wordwrap(2) | indent(1) | comment | truncate(9) | urlize | regex_replace('(a)$', '\\1') | b64encode }}",
        "{{ ['1.2a3' is version('1.2', '>', strict=true), '6 GB' | human_to_bytes, '::1/64' | ipaddr('int'), '%5.1f' % 2] }}",
        "{{ ['http://a:b@[::1]:9/c?d' | urlsplit, '2020-01-02 03:04:05' | to_datetime, '../a.b' | relpath('/c') | splitext] }}",
        "{% set a = {'b': [1]} %}{% for c in 'd e'.rsplit(none, 1) %}{{ a.b.insert(-1, c.zfill(3)[::-1]) }}{% endfor %}{{ a | to_json }}",
        "#jinja2: variable_start_string: '[%', trim_blocks: False\n[% 1 }}",
        "{% block a %}{% include ['x'] ignore missing %}{% endblock %}",
        "kafka:&b:!k2,~k\\d+,all[0:1],k*",
        "a=\"b \\n c\" d={{ e | f('g h') }} free",
        "(?P<a>x{1,2})\\Z(?i)[\\]]\\g<a>\\1",
        r"(a)\999999999999999999",
        r"(a)\k<999999999999999999>",
        "(a)(?(999999999999999999)b)",
        "{% if a is defined %}{{ [1, 2] | map('string') | join(',') ~ 'b'[1:] }}{% endif %}\n",
    ];
    samples.map(Vec::from).into()
}

fn inventory(text: &[u8]) -> crate::model::Result<Inventory> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Inventory::load(&[file.path().display().to_string()])
}

pub fn feed(input: &[u8]) {
    static KNOWN: LazyLock<Arc<Inventory>> = LazyLock::new(|| inventory(INVENTORY.as_bytes()).unwrap().into());
    let (text, at) = (String::from_utf8_lossy(input), Location { file: "file".into(), line: 1 });
    let _ =
        (inventory(input), KNOWN.select(&text), yaml::parse(&at.file, &text), key_value::parse(&text, &at, |_| true));
    let _ = python_regex(&text).map(|regex| python_replacement(&text, &regex));
    let _ = config::ini::parse(&SourceFile { name: at.file.clone(), bytes: input.into(), is_vaulted: false });
    let _ = inventory::dynamic::read_answers(&mut Inventory::load(&[]).unwrap(), &at, |_| Ok(input.to_vec()));
    let _ = vault::decrypt(input);
    let scope = Variables::new(KNOWN.clone(), None, Vars::new()).unwrap().scope(ScopeRequest::default());
    let _ = Template::text(&text, &at).as_conditions().map(|conditions| scope.test(&conditions));
    let _ = scope.render(&Template::text(&text, &at));
}

//! Inventories, host patterns and the precedence of their variables.

use super::*;

fn scope_of(inventory: Arc<Inventory>, playbook: Option<&Playbook>, host: &str) -> Scope {
    let variables = Variables::new(inventory, playbook, Vars::new()).unwrap();
    variables.scope(ScopeRequest { host: Some(host), ..Default::default() })
}

fn from_text(text: &str) -> Result<Arc<Inventory>> {
    load_inventory(folder(&[("hosts", text)]).path().join("hosts"))
}

#[test]
fn patterns_select_in_ansibles_order() {
    let inventory = load_inventory(fixture("site/inventory")).unwrap();
    for (pattern, hosts) in [
        ("all", "lone ca cb k01 k02 k03 k04.example.com"),
        ("!k01:brokers", "k02 k03 k04.example.com"),
        ("kafka:&controllers", "ca cb k01"),
        ("brokers[0:1]", "k01 k02"),
        ("brokers[-1]", "k04.example.com"),
        ("brokers[2:]", "k03 k04.example.com"),
        ("k0*", "k01 k02 k03 k04.example.com"),
        ("~c.", "ca cb k01"),
        ("c[ab]", "ca cb"),
        ("cb,k02", "cb k02"),
        ("!kafka", "lone"),
        ("ungrouped", "lone"),
        ("lone:&kafka", ""),
    ] {
        assert_eq!(inventory.select(pattern).unwrap().join(" "), hosts, "{pattern}");
    }
    assert_eq!(inventory.select("brokres").unwrap_err().hint.unwrap(), "did you mean `brokers`?");
    let limit = folder(&[("limit", "k02\r\nca\r\n")]);
    assert_eq!(inventory.select(&format!("@{}/limit", limit.path().display())).unwrap(), ["k02", "ca"]);
}

#[test]
fn variables_have_ansibles_types_and_precedence() {
    let playbook = loading::load(&fixture("site/site.yml"), &TagFilter::default()).unwrap();
    let scope = scope_of(load_inventory(fixture("site/inventory")).unwrap(), Some(&playbook), "k01");
    for (source, expected) in [
        ("{{ group_names }}", "['brokers', 'controllers', 'kafka']"),
        ("{{ [beaten, place, side, depth, rack] }}", "['all', 'playbook', 'playbook-parent', 'controllers', 'a']"),
        ("{{ [quoted, text, note, number, pair, map] }}", "[5, '5', 'x # c', 5, [1, 2], {'a': [None, -1.5]}]"),
        ("{{ [hostvars.k02.rack, hostvars.k02.depth, hostvars.ca.rack] }}", "['file', 'brokers', 'group']"),
        ("{{ hostvars.k02.ansible_host is defined }} {{ ansible_host }}", "False k01"),
        ("{{ groups.controllers | map('extract', hostvars, 'address') | join(',') }}", "ca:9092,cb:9092,k01:9092"),
        (
            "{% set h = hostvars['k04.example.com'] %}{{ [h.address, h.ansible_port, h.flag, h.mode, h.ver, h.on] }}",
            "['k04:9092', 2222, 'true', '0644', 3.1, True]",
        ),
    ] {
        assert_eq!(print(&scope, source), expected);
    }
}

#[test]
fn both_formats_read_the_same_however_they_were_saved() {
    let ini = "[kafka:children]\nbrokers\n[brokers]\nk[1:2]:22 id=1\n[kafka:vars]\nrack = a\n";
    let yaml =
        "kafka:\n  vars:\n    rack: a\n  children:\n    brokers:\n      hosts:\n        k[1:2]:22:\n          id: 1\n";
    for text in as_saved(ini).iter().chain(&as_saved(yaml)) {
        let scope = scope_of(from_text(text).unwrap(), None, "k2");
        assert_eq!(print(&scope, "{{ [groups.kafka, id, rack, ansible_port] }}"), "[['k1', 'k2'], 1, 'a', 22]");
    }
}

#[test]
fn a_list_of_hosts_takes_ports_and_addresses() {
    let inventory = Inventory::load(&["a:22, [2001:db8::1]:22,2001:db8::2,".to_owned()]).unwrap();
    assert_eq!(inventory.select("all").unwrap(), ["a", "2001:db8::1", "2001:db8::2"]);
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("[brokers]\na\n[brokres:vars]\nx=1", "hosts:3: unknown group `brokres`\n  hint: did you mean `brokers`?"),
        ("[a:children]\nb\n[b:children]\na", "contains itself"),
        ("[all:children]\nall", "contains itself"),
        ("[a:var]", "hosts:1: unknown kind of section `var`"),
        ("[a]\nh password=two words", "hosts:2: expected key=value"),
        ("[a]\nx=1", "hosts:2: a host name cannot hold `=`"),
        ("[a\nh", "hosts:1: expected a heading"),
        ("h[3:1]", "invalid range"),
        ("h[0:99999999999]", "more than 100000 hosts"),
        ("h:http", "no valid port"),
        ("all:\n  host:\n    a:", "hosts:2: unknown key of a group `host`"),
        ("all:\n  hosts:\n    - a", "hosts:3: expected a map of hosts"),
        ("#!/bin/sh\n", "the script is not executable"),
    ] {
        let error = from_text(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn vars_are_found_under_names_with_dots_and_capitals() {
    let site = folder(&[
        ("hosts", "[East.1]\nK1.example"),
        ("host_vars/K1.example", "a: 1"),
        ("group_vars/East.1/x.json", "{\"b\": 2}"),
        ("group_vars/all.yaml", "c: 3"),
    ]);
    let scope = scope_of(load_inventory(site.path().join("hosts")).unwrap(), None, "K1.example");
    assert_eq!(print(&scope, "{{ [a, b, c] }}"), "[1, 2, 3]");
}

#[test]
fn only_the_host_vars_in_use_are_read() {
    let site = folder(&[("hosts", "k[1:5000] id=1"), ("host_vars/k2.yml", "a: [")]);
    let inventory = load_inventory(site.path().join("hosts")).unwrap();
    assert_eq!(print(&scope_of(inventory.clone(), None, "k1"), "{{ groups.all | length + id }}"), "5001");
    assert!(scope_of(inventory, None, "k2").get("id").is_err());
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_read_or_refused_as_input(
        text in soup(&["[", "]", ":", "\n", " ", "a", "é", "1", "=", "'", "-", "{", ",", "all", ":children]", "#", "~"]),
    ) {
        let selected = from_text(&text).and_then(|inventory| inventory.select(&text));
        proptest::prop_assert!(selected.err().is_none_or(|error| error.failure == crate::model::Failure::Input));
    }
}

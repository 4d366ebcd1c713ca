//! `ansible.cfg`, vaults and inventory scripts.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn config(here: &std::path::Path, variables: &[(&str, &str)]) -> Result<Config> {
    let home = here.join("home").display().to_string();
    let variables = [variables, &[("HOME", &home)]].concat();
    Config::load(here, &|name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string()))
}

#[test]
fn the_first_config_file_counts_and_variables_beat_it() {
    let user = |name| format!("[defaults]\nremote_user={name}\ninventory=hosts");
    let site = folder(&[
        ("ansible.cfg", &user("here")),
        ("home/.ansible.cfg", &user("home")),
        ("b/ansible.cfg", &user("named")),
    ]);
    let found = |variables: &[_]| config(site.path(), variables).unwrap();
    assert_eq!(found(&[("ANSIBLE_CONFIG", "absent")]).remote_user.unwrap(), "here");
    assert_eq!(found(&[("ANSIBLE_REMOTE_USER", "set")]).remote_user.unwrap(), "set");
    assert!(found(&[("ANSIBLE_CONFIG", "b")]).inventory[0].ends_with("/b/hosts"));
    fs::set_permissions(site.path(), PermissionsExt::from_mode(0o777)).unwrap();
    assert!(found(&[]).passed_over && found(&[]).remote_user.unwrap() == "home");
}

#[test]
fn a_config_file_is_read_as_python_reads_it() {
    let text = "# a\n[defaults]\nInventory: /a,\n  ~/b ; c\nroles_path = /r:${HOME}/s\nremote_user = 'x;y'\nforks=9\n\
        force_handlers = no\n[privilege_escalation]\nbecome=True\n";
    for text in as_saved(text) {
        let site = folder(&[("ansible.cfg", &text)]);
        let found = config(site.path(), &[("HOME", "/h")]).unwrap();
        assert_eq!(found.inventory, ["/a", "/h/b"]);
        assert_eq!(found.roles_path, ["/r", "/h/s"].map(PathBuf::from));
        assert!(found.become_ && found.remote_user.unwrap() == "x;y");
    }
}

#[test]
fn a_setting_that_matters_is_honoured_or_refused() {
    for (text, variables, expected) in [
        ("[defaults]\nprivate_role_vars=yes", &[][..], "ansible.cfg:2: `private_role_vars` is supported only as false"),
        ("[defaults]\nhash_behaviour=mrege", &[], "replace or merge"),
        ("", &[("ANSIBLE_SKIP_TAGS", "a")], "`ANSIBLE_SKIP_TAGS` is not supported"),
        ("[defaults]\na=1\na=2", &[], "ansible.cfg:3: `a` is already set on line 2"),
        ("a=1", &[], "ansible.cfg:1: expected `key = value`"),
    ] {
        let error = config(folder(&[("ansible.cfg", text)]).path(), variables).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn vaults_that_ansible_wrote_open_and_altered_ones_do_not() {
    vault::add_password_file(&folder(&[("password", "\u{feff}open sesame\r\n")]).path().join("password"), "").unwrap();
    for (sealed, expected) in
        [(include_str!("vault.txt"), "kept-in-1.1"), (include_str!("vault_1_2.txt"), "0123456789abcdef")]
    {
        for sealed in as_saved(sealed) {
            assert_eq!(vault::decrypt(sealed.as_bytes()).unwrap(), expected.as_bytes());
        }
        let cause = |text: String| vault::decrypt(text.as_bytes()).unwrap_err().cause;
        assert!(cause(format!("{sealed}3030")).contains("does not open"));
        assert!(cause(format!("{sealed}x")).contains("damaged"));
        assert!(cause(sealed.replace("AES256", "AES")).contains("must start with"));
    }
}

#[test]
fn mistakes_around_a_vault_are_named() {
    let site = folder(&[(".vault_pass", "\n"), ("vault.yml", &format!("---\n{}", include_str!("vault.txt")))]);
    let empty = vault::add_password_file(&site.path().join(".vault_pass"), "").unwrap_err().to_string();
    assert!(crate::formats::secrets::mask(&empty).contains("password is empty"), "{empty}");
    let marked = extra_vars(&[format!("@{}/vault.yml", site.path().display())]).unwrap_err();
    assert!(marked.cause.contains("must start with its"), "{marked}");
}

#[test]
fn a_script_that_gives_hostvars_is_asked_once() {
    let answer = r#"{"g": {"hosts": ["a"], "vars": {"n": 1e3}}, "_meta": {"hostvars": {"a": {"t": "{{ n }}", "u": {"__ansible_unsafe": "{{"}}}}}"#;
    let (mut inventory, at) = (Inventory::load(&[]).unwrap(), template("").location().clone());
    let run = |arguments: &[&str]| Ok(if arguments == ["--list"] { answer.into() } else { Vec::new() });
    super::super::inventory::dynamic::read_answers(&mut inventory, &at, run).unwrap();
    let variables = Variables::new(inventory.into(), None, Vars::new()).unwrap();
    assert_eq!(
        print(&variables.scope(ScopeRequest { host: Some("a"), ..Default::default() }), "{{ t }} {{ u }}"),
        "1000.0 {{"
    );
}

//! The binary on the laptop alone: terminals, pipes, and the slips that need no host to be refused.

use std::process::Command;

/// The exit code and all that was printed. `kmend` is on the path, and the folder is empty.
fn sh(script: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_kmend")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("exec 2>&1; {script}")]).current_dir(&folder).env_clear();
    let output = shell.env("PATH", format!("{}:/usr/bin:/bin", binaries.display())).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn assert_ends(script: &str, code: i32, text: &str) {
    let (ended, said) = sh(script);
    assert!(ended == code && said.contains(text), "{script}: exit {ended}: {said}");
}

const PLAYBOOK: &str = "echo '[{hosts: localhost, gather_facts: false, tasks: [{command: touch made}]}]' >site.yml";

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    for command in ["doc", "man", "completions zsh", "size --traffic 1TB/day --format json"] {
        assert_ends(&format!("kmend {command} >/dev/full"), 1, "cannot write to standard output");
    }
    let apply = format!("{PLAYBOOK}; kmend apply site.yml -i unused, --yes >/dev/full || ls");
    assert_ends(&apply, 0, "No space left on device (os error 28)\nsite.yml\n");
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Command::new(env!("CARGO_BIN_EXE_kmend")).arg("doc").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_terminal_has_colour_unless_the_environment_says_no() {
    for (variable, has_colour) in [("A=", true), ("NO_COLOR=", true), ("NO_COLOR=1", false), ("TERM=dumb", false)] {
        for command in ["size --traffic 1TB/day", "status", "--help"] {
            let (_, said) = sh(&format!("TERM=xterm script -qec '{variable} kmend {command}' /dev/null"));
            assert_eq!(said.contains('\x1b'), has_colour, "{variable}: {said}");
        }
    }
}

#[test]
fn slips_are_refused_with_what_was_meant() {
    assert_ends("kmend plan -i broker1", 2, "-i broker1,");
    assert_ends(&format!("{PLAYBOOK}; kmend plan site.yml -i unused, -e kmend_haep=1g"), 2, "mean `kmend_heap`?");
    for flags in ["-bK", "-J", "--vault-id prod@prompt"] {
        assert_ends(&format!("kmend drift -i unused, --print-units {flags}"), 2, "nobody to ask");
    }
}

//! Follows small scripts, and checks edits against the real shell.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;

use super::super::seeded;
use super::*;
use crate::model::Location;

const START: &str = "exec /bin/kafka-run-class.sh kafka.Kafka /s.properties\n";

struct Files<'a>(&'a [(&'a str, &'a [u8])]);

impl Disk for Files<'_> {
    fn read(&mut self, path: &str) -> Option<Option<Arc<[u8]>>> {
        let path = self.resolve(path)?;
        let found = self.0.iter().find(|it| it.0 == path);
        Some(found.map(|(_, content)| (*content).into()))
    }

    fn resolve(&mut self, path: &str) -> Option<String> {
        Some(path.replace("/bin/..", ""))
    }

    fn is_link(&mut self, _: &str) -> Option<bool> {
        Some(false)
    }
}

/// Follows `/bin/start start`. The unit sets `U=unit`.
pub fn read(script: &[u8], environment: &[u8]) -> Reading {
    let at = Location { file: "unit".into(), line: 1 };
    let unit = BTreeMap::from([("U".into(), Piece::new("unit", Origin::Unit("U".into()), Some(&at)).into())]);
    let files: [(&str, &[u8]); 3] =
        [("/bin/start", script), ("/env.sh", environment), ("/bin/kafka-run-class.sh", b"exec java \"$@\"")];
    follow(&mut Files(&files), &[], &["/bin/start".into(), "start".into()], unit, "/", &at)
}

/// The value, and the origin of each piece: `u`nit, `s`cript, `c`omputed or `?`, in upper case for a default.
fn value(script: &str, name: &str) -> (String, String) {
    let reading = read(format!("{script}\n{START}").as_bytes(), b"export A=env\nB=plain\n");
    assert_eq!(reading.blind_spot, None, "{script}");
    let value = reading.handover.value(name);
    let letter = |piece: &Piece| {
        let letter = match piece.origin {
            Origin::Unit(_) => 'u',
            Origin::Script { .. } => 's',
            Origin::Computed => 'c',
            Origin::Conditional => '?',
        };
        if piece.is_default { letter.to_ascii_uppercase() } else { letter }
    };
    (value.0.iter().map(|piece| piece.text.replace(UNKNOWN, "?")).collect(), value.0.iter().map(letter).collect())
}

#[test]
fn each_piece_of_a_value_knows_where_to_change_it() {
    for (script, name, text, origins) in [
        ("export A='a b' # A=c", "A", "a b", "s"),
        ("A=a", "A", "", "u"),
        ("U=a", "U", "a", "s"),
        ("export U=\"$U -b\"", "U", "unit -b", "us"),
        ("U+=' -b'", "U", "unit -b", "us"),
        ("if [ \"x$A\" = \"x\" ]; then\n export A=a\nfi", "A", "a", "U"),
        ("if [ \"x$U\" = \"x\" ]; then export U=a; else :; fi", "U", "unit", "u"),
        ("[[ -z $A ]] && export A=a", "A", "a", "U"),
        ("[ -n \"$A\" ] || export A=a", "A", "a", "U"),
        ("export A=${A:-a b}", "A", "a b", "U"),
        (": \"${A:=a}\"; export A", "A", "a", "U"),
        ("export A=''; export A=${A:-a}", "A", "a", "S"),
        ("export A=-Xmx$(calc | tr a b)m", "A", "-Xmx?m", "scs"),
        ("if grep -q a /b; then U=a; fi", "U", "unit a", "???"),
        ("if grep -q a /b; then U=\"$U a\"; fi", "U", "unit a", "u?"),
        ("unset U", "U", "", "c"),
        ("(U=a); echo | U=b; U=c true; cat <<'END'\nU=d\nEND", "U", "unit", "u"),
        ("f() { U=a; return; U=b; }\nfunction g { U=c; }\nf", "U", "a", "s"),
        ("case $1 in stop) U=a ;; (start | run) U=b ;; *) U=c; esac", "U", "b", "s"),
        ("[ -f /run/pid ] && exit 1\nmkdir /a || { U=a; exit; }\nU=b", "U", "b", "s"),
        ("[ -f /env.sh ] && . /env.sh", "A", "env", "s"),
        ("if [ -r /none ]; then . /none; U=a; fi", "U", "unit", "u"),
        (". /env.sh", "B", "", "u"),
        ("set -a; source `dirname $0`/../env.sh", "B", "plain", "s"),
        ("d=\"$(cd \"$(dirname \"${BASH_SOURCE[0]}\")/..\" >/dev/null && pwd)\"; . $d/env.sh", "A", "env", "s"),
        ("x=(a 'b)'); (( x > 1 )) && y=$((1+(2))); for i in 1 2; do :; done 2>&1 </dev/null", "U", "unit", "u"),
    ] {
        let (found, kinds) = value(script, name);
        let mut sorted: Vec<&str> = found.split(' ').collect();
        // The order of two alternatives means nothing.
        sorted.sort_by_key(|word| text.find(word));
        assert_eq!((&*sorted.join(" "), &*kinds), (text, origins), "{script}");
    }
}

#[test]
fn what_cannot_be_followed_is_a_blind_spot_with_its_line() {
    for script in ["\neval \"$x\"", "\n. $(find /)", "\nexport $(cat /env)", "\nfi", "f() {\nf; }; f", "\n. /bin/start"]
    {
        let reading = read(format!("{script}\n{START}").as_bytes(), b"");
        assert_eq!(reading.blind_spot.map(|at| at.file), Some("/bin/start".into()), "{script}");
    }
    assert_eq!(read(format!("\n\neval a\n{START}").as_bytes(), b"").blind_spot.unwrap().line, 3);
    assert!(read(b"exit", b"").blind_spot.is_some());
    assert!(read("$(".repeat(100_000).as_bytes(), b"").blind_spot.is_some());
}

#[test]
fn kafkas_arguments_are_found_behind_other_programs() {
    for script in [
        "C=/s.properties; nohup /bin/kafka-server-start.sh -daemon $C --override a=b >/log 2>&1 &",
        "exec env A=1 numactl --interleave=all java -cp x kafka.Kafka /s.properties --override a=b",
        "su -s /bin/sh kafka -c 'cd / && kafka-server-start /s.properties --override a=b'",
    ] {
        let arguments: Vec<String> =
            read(script.as_bytes(), b"").arguments.unwrap().into_iter().map(|it| it.0).collect();
        assert_eq!(arguments, ["/s.properties", "--override", "a=b"], "{script}");
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 96, ..seeded() })]

    #[test]
    fn an_edit_reads_back_here_and_in_the_real_shell(
        line in prop::sample::select(vec!["export A=old", "export A='old' # \"", "A=\"old\"\nexport A"]),
        text in "[a \"'\\\\$`#%(){};*é]{0,8}",
    ) {
        let value = |script: &[u8]| read(&[script, b"\n", START.as_bytes()].concat(), b"").handover.value("A");
        let Origin::Script { start, length, quoting, .. } = value(line.as_bytes()).0[0].origin else { panic!("{line}") };
        let edited = replace(line.as_bytes(), start..start + length, quoting, &text);
        prop_assert_eq!(&value(&edited).text(), &text);
        let script = format!("{}\nprintf %s \"$A\"", String::from_utf8_lossy(&edited));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        prop_assert_eq!(String::from_utf8_lossy(&printed), text);
        prop_assert_eq!(replace(line.as_bytes(), start..start + length, quoting, "old"), line.as_bytes());
    }
}

#[test]
fn a_sourced_file_that_the_shell_may_find_elsewhere_is_a_blind_spot() {
    for file in ["~/.kafka_env", "kafka-env.sh", "/etc/kafka/env.d/*.sh"] {
        assert!(read(format!(". {file}\n{START}").as_bytes(), b"").blind_spot.is_some(), "{file}");
    }
    assert_eq!(read(format!(". /etc/absent.sh\n{START}").as_bytes(), b"").blind_spot, None);
}

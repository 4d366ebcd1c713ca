//! Which host keys are trusted.

use std::fs;

use futures::future::join_all;

use crate::laptop::*;

#[test]
fn only_a_known_or_accepted_host_key_is_trusted() {
    on_laptop(1, async {
        let key = on("broker1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
        let other = here("ssh-keygen -q -t ed25519 -N '' -f other; cat other.pub");
        ssh_config("UserKnownHostsFile \"~/my hosts\"\nHashKnownHosts yes");
        known_lines(&key, &other).await;
        unknown_keys(&key).await;
        changed_and_revoked_keys(&key, &other).await;
        other_key_types().await;
        certificates(&key).await;
    });
}

fn known_hosts(text: &str) {
    fs::write(std::env::home_dir().unwrap().join("my hosts"), text).unwrap();
}

async fn trusted(text: &str) {
    known_hosts(text);
    assert_eq!(login(target("broker1")).await.unwrap(), "admin@broker1", "{text}");
}

async fn known_lines(key: &str, other: &str) {
    trusted(&format!("\u{feff}BROKER?,!broker2\t{key}\r\n")).await;
    trusted(&format!("broker1 {other}\nbroker1 ssh-rsa damaged\nbroker1 {key}")).await;
    known_hosts(&format!("broker1 {key}\n"));
    assert!(here("ssh-keygen -q -H -f ~/'my hosts' >/dev/null; cat ~/'my hosts'").starts_with("|1|"));
    login(target("broker1")).await.unwrap();

    known_hosts(&format!("broker*,!broker1 {key}\nalias {key}"));
    unreachable(connect(target("broker1")).await, &["unknown"]);
    login(target_with("broker1", "HostKeyAlias=alias")).await.unwrap();
    unreachable(connect(target_with("broker1", "UserKnownHostsFile=/etc")).await, &["cannot read /etc"]);
}

async fn unknown_keys(key: &str) {
    let fingerprint = on("broker1", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2");
    let recorded = || here("ssh-keygen -F broker1 -f ~/'my hosts' | grep '^|1|' | cut -d' ' -f2-");
    known_hosts("# no last newline");
    unreachable(connect(target("broker1")).await, &["broker1:22", &fingerprint, "unknown"]);
    let (person, connector) = Person::answering(&["no", "yes"]);
    for option in ["StrictHostKeyChecking=yes", "BatchMode=yes", "StrictHostKeyChecking=ask"] {
        unreachable(connector.connect(&target_with("broker1", option)).await, &["unknown"]);
    }
    assert_eq!((person.questions().len(), recorded().as_str()), (1, ""));

    let host = target("broker1");
    assert!(join_all([(); 3].map(|()| connector.connect(&host))).await.iter().all(Result::is_ok));
    assert_eq!(person.questions().len(), 2);
    assert!(person.questions()[1].contains(&fingerprint));
    assert_eq!(recorded(), key);

    for option in ["StrictHostKeyChecking=accept-new", "StrictHostKeyChecking=no"] {
        known_hosts("");
        login(target_with("broker1", option)).await.unwrap();
        assert_eq!(recorded(), key);
    }
}

async fn changed_and_revoked_keys(key: &str, other: &str) {
    let (person, connector) = Person::answering(&["yes"]);
    known_hosts(&format!("# old\nbroker1 {other}"));
    for policy in ["ask", "accept-new", "no"] {
        let host = target_with("broker1", &format!("StrictHostKeyChecking={policy}"));
        unreachable(connector.connect(&host).await, &["my hosts:2", "has changed", "-R 'broker1'"]);
    }
    assert!(person.questions().is_empty());

    known_hosts(&format!("broker1 {key}\n@revoked * {key}"));
    unreachable(connect(target_with("broker1", "StrictHostKeyChecking=no")).await, &["my hosts:2", "revoked"]);

    known_hosts(&format!("broker1 {key}"));
    here(&format!("echo '{key}' >host.pub; for key in host other; do ssh-keygen -q -k -f $key.krl $key.pub; done"));
    for form in ["pub", "krl"] {
        unreachable(connect(target_with("broker1", &format!("RevokedHostKeys=host.{form}"))).await, &["is revoked"]);
        login(target_with("broker1", &format!("RevokedHostKeys=other.{form}"))).await.unwrap();
    }
    unreachable(connect(target_with("broker1", "RevokedHostKeys=missing")).await, &["cannot check"]);
}

async fn other_key_types() {
    on("broker1", "for type in rsa ecdsa; do ssh-keygen -q -t $type -N '' -f /etc/ssh/ssh_host_${type}_key; done");
    sshd("broker1", "");
    for kind in ["rsa", "ecdsa"] {
        trusted(&format!("broker1 {}", on("broker1", &format!("cat /etc/ssh/ssh_host_{kind}_key.pub")))).await;
    }
    // The host is known, so a key of another type is a change and not a first meeting.
    sshd("broker1", "HostKeyAlgorithms ssh-ed25519");
    unreachable(connect(target_with("broker1", "StrictHostKeyChecking=accept-new")).await, &["has changed"]);
}

async fn certificates(key: &str) {
    let authority = here("ssh-keygen -q -t ed25519 -N '' -f authority; cat authority.pub");
    let certify = |options: &str| {
        here(&format!("ssh-keygen -q -h -I test {options} host.pub"));
        upload("broker1", "host-cert.pub", "/etc/ssh/host-cert.pub");
        sshd("broker1", "HostCertificate /etc/ssh/host-cert.pub");
    };
    let line = format!("@cert-authority broker* {authority}");
    certify("-s authority -n broker1");
    trusted(&line).await;
    for revoked in [key, &authority] {
        known_hosts(&format!("{line}\n@revoked * {revoked}"));
        unreachable(connect(target("broker1")).await, &["is revoked"]);
    }
    known_hosts(&line);
    for (options, flaw) in [
        ("-s authority -n broker2", "is for broker2, not broker1"),
        ("-s authority -n broker1 -V -2d:-1d", "has expired"),
        ("-s other -n broker1", "unknown authority"),
    ] {
        certify(options);
        unreachable(connect(target("broker1")).await, &[flaw]);
    }
    trusted(&format!("{line}\nbroker1 {key}")).await;
}

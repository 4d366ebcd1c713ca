//! The remote shell, with sudo and on awkward hosts.

use kmend::model::{Failure, Secret};
use kmend::ssh::{Connection, Sudo, Target, print_bytes, quote};

use crate::lab::extra_programs;
use crate::laptop::*;
use crate::routes::assert_tunnels;

const HOST: &str = "broker1";
const PASSWORD: &str = "echo 'pa ss$word";

#[test]
fn sudo_works_or_is_refused_by_name() {
    on_laptop(1, async {
        on(HOST, &format!("echo {} | chpasswd", quote(&format!("admin:{PASSWORD}"))));
        on(HOST, "sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth");
        let connection = connect(target(HOST)).await.unwrap();
        compression().await;
        sudo_users_and_passwords(&connection).await;
        sudo_refusals(&connection).await;
        assert_shell_works(&connect(Target { local: true, ..target("localhost") }).await.unwrap(), None).await;
    });
}

#[test]
fn the_shell_works_on_awkward_hosts() {
    let extras = extra_programs();
    on_laptop(1, async move {
        for (program, path) in [("busybox", "bin/busybox"), ("tcsh", "bin/tcsh")] {
            upload(HOST, extras.join(path), &format!("/usr/bin/{program}"));
        }
        on(
            HOST,
            &format!(
                "chmod +x /usr/bin/busybox /usr/bin/tcsh; echo {} | chpasswd",
                quote(&format!("admin:{PASSWORD}"))
            ),
        );
        sudoers("admin ALL=(root) NOPASSWD: ALL\nadmin ALL=(kafka) ALL");
        locale_of_the_login().await;
        noisy_logins_and_other_shells().await;
        refused_sessions().await;
        busybox().await;
    });
}

fn sudo(user: &str, password: Option<&str>) -> Sudo {
    Sudo { user: user.to_owned(), password: password.map(Secret::new) }
}

fn sudoers(rules: &str) {
    on(HOST, &format!("printf '%s\\n' {} >/etc/sudoers.d/admin", quote(rules)));
}

async fn assert_shell_works(connection: &Connection, sudo: Option<&Sudo>) {
    let mut shell = connection.shell(sudo).await.unwrap();
    let bytes: Vec<u8> = (0..=255).cycle().take(1000).collect();
    let text = "a b'\"$(false)`false`%s\\\n!é";
    let scripts = [
        format!("{0}; {0} >&2; (exit 200)", print_bytes(&bytes)),
        format!("kept={}; greet() {{ printf %s \"$kept\"; }}; exec 9</etc/passwd; flock -n -s 9", quote(text)),
        "if '".to_owned(),
        String::new(),
        "cat # reads nothing".to_owned(),
        "head -c 3000000 /dev/zero >&2; head -c 3000000 /dev/zero".to_owned(),
    ];
    let outputs = shell.run(&scripts, Some(PATIENCE)).await.unwrap();
    let shapes: Vec<_> = outputs.iter().map(|it| (it.status, it.stdout.len())).collect();
    assert_eq!(shapes, [(200, 1000), (0, 0), (2, 0), (0, 0), (0, 0), (0, 3_000_000)]);
    assert!(outputs[0].stdout == bytes && outputs[0].stderr == bytes && outputs[5].stderr.len() == 3_000_000);
    assert_eq!(output(&mut shell, "greet; ! flock -n /etc/passwd true").await.unwrap(), text);
    assert!(output(&mut shell, "echo $# $LC_ALL $PATH").await.unwrap().starts_with("0 C /"));
}

async fn compression() {
    let connection = connect(Target { ssh_args: vec!["-C".to_owned()], ..target(HOST) }).await.unwrap();
    assert_shell_works(&connection, None).await;
    let received = || on(HOST, "awk '/eth0:/ { print $2 }' /proc/net/dev").trim().parse::<usize>().unwrap();
    let (before, text) = (received(), "0123456789".repeat(200_000));
    let script = format!("echo {text}; head -c 3000000 /dev/urandom >&2");
    let output = connection.shell(None).await.unwrap().run(&[script], None).await.unwrap().remove(0);
    assert!(output.stdout.trim_ascii() == text.as_bytes() && output.stderr.len() == 3_000_000);
    assert!(received() - before < text.len() / 4);
}

async fn sudo_users_and_passwords(connection: &Connection) {
    assert_eq!(whoami(connection, Some(&sudo("root", None))).await.unwrap(), "root@broker1");
    assert_eq!(whoami(connection, Some(&sudo("kafka", None))).await.unwrap(), "kafka@broker1");
    // sudo does not ask here, so the password must not reach the shell as a command.
    assert_shell_works(connection, Some(&sudo("root", Some(PASSWORD)))).await;
    unreachable(whoami(connection, Some(&sudo("no body", None))).await, &["unknown user no body"]);
    assert_eq!(whoami(connection, Some(&sudo("a'b", None))).await.unwrap_err().failure, Failure::Input);

    sudoers("admin ALL=(ALL) ALL\nDefaults lecture=always, timestamp_timeout=0");
    let mut shell = connection.shell(Some(&sudo("root", Some(PASSWORD)))).await.unwrap();
    assert_eq!(output(&mut shell, "id -un").await.unwrap(), "root");
    assert!(!on(HOST, "ps axeww").contains("ss$word"));
    unreachable(whoami(connection, Some(&sudo("root", Some("typo")))).await, &["sudo refused the password"]);
    unreachable(whoami(connection, Some(&sudo("root", None))).await, &["sudo needs a password", "-K"]);

    let large = print_bytes(&vec![b'x'; 5 << 20]);
    assert_eq!(output(&mut shell, &format!("{large} | wc -c")).await.unwrap(), (5 << 20).to_string());
    output(&mut shell, "exec 9>/run/held; flock 9").await.unwrap();
    drop(shell);
    tokio::task::block_in_place(|| on(HOST, "flock -w 120 /run/held true"));
}

async fn sudo_refusals(connection: &Connection) {
    for (rules, password, phrase) in [
        ("admin ALL=(ALL) NOPASSWD: ALL\nDefaults requiretty", None, "requiretty"),
        ("admin ALL=(ALL) ALL\nDefaults requiretty", Some(PASSWORD), "requiretty"),
        ("admin ALL=(ALL) NOPASSWD: /usr/bin/systemctl", None, "limited to named commands"),
        ("admin ALL=(ALL) /usr/bin/systemctl", Some(PASSWORD), "limited to named commands"),
        ("admin ALL=(ALL) ALL, NOPASSWD: /usr/bin/systemctl", None, "needs a password"),
        ("", Some(PASSWORD), "not in the sudoers file"),
    ] {
        sudoers(rules);
        unreachable(whoami(connection, Some(&sudo("root", password))).await, &[phrase]);
    }
    on(HOST, "rm /usr/bin/sudo");
    unreachable(whoami(connection, Some(&sudo("root", None))).await, &["sudo is not installed"]);
    assert_eq!(whoami(connection, Some(&sudo("admin", None))).await.unwrap(), "admin@broker1");
}

/// No sudo, sudo without a password, and sudo with one.
fn each_sudo() -> [Option<Sudo>; 3] {
    [None, Some(sudo("root", None)), Some(sudo("kafka", Some(PASSWORD)))]
}

async fn locale_of_the_login() {
    let connection = connect(target(HOST)).await.unwrap();
    for (login_script, saved) in [("", "unset"), ("export LC_ALL=C.UTF-8", "C.UTF-8")] {
        on(HOST, &format!("echo '{login_script}' >~admin/.bashrc"));
        for sudo in each_sudo() {
            let mut shell = connection.shell(sudo.as_ref()).await.unwrap();
            assert_eq!(output(&mut shell, "echo ${kmend_login_lc_all-unset}").await.unwrap(), saved);
            output(&mut shell, "command -v sysctl").await.unwrap();
        }
    }
}

async fn noisy_logins_and_other_shells() {
    on(
        HOST,
        r#"printf '%s\n' 'printf "\033]0;title\007Welcome"' 'ls /nowhere' | tee ~admin/.bashrc >~admin/.cshrc
           mount -t tmpfs -o noexec,size=4k full /tmp; cat /dev/zero >/tmp/filler || true"#,
    );
    sshd(HOST, "Banner /etc/issue.net\nAllowTcpForwarding no");
    for (login_shell, sh) in [("bash", "dash"), ("tcsh", "bash")] {
        on(HOST, &format!("usermod -s /usr/bin/{login_shell} admin; ln -sf {sh} /usr/bin/sh"));
        let connection = connect(target(HOST)).await.unwrap();
        for sudo in each_sudo() {
            assert_shell_works(&connection, sudo.as_ref()).await;
        }
        assert_tunnels(HOST).await;
    }
}

async fn refused_sessions() {
    on(HOST, "usermod -s /usr/sbin/nologin admin");
    unreachable(login(target(HOST)).await, &["without starting /bin/sh", "account is currently not available"]);
    on(HOST, "usermod -s /bin/sh admin");

    let connection = connect(target(HOST)).await.unwrap();
    let mut shells = Vec::new();
    for _ in 0..10 {
        shells.push(connection.shell(None).await.unwrap());
    }
    unreachable(connection.shell(None).await, &["MaxSessions"]);
}

async fn busybox() {
    on(HOST, "cd /usr/bin; rm bash; for name in sh cat head env id uname; do ./busybox ln -sf busybox $name; done");
    let connection = connect(target(HOST)).await.unwrap();
    for sudo in each_sudo() {
        assert_shell_works(&connection, sudo.as_ref()).await;
    }
    let error = connection.tunnel("127.0.0.1", 7).await.err().unwrap();
    assert!(error.cause.contains("neither bash nor nc"), "{error}");
    on(HOST, "ln -s busybox /usr/bin/nc");
    assert_tunnels(HOST).await;
}

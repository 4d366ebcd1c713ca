//! Every way of logging in.

use futures::future::join_all;
use kmend::model::Secret;
use kmend::ssh::Target;

use crate::laptop::*;

const PASSWORD: &str = "pa ss$word";

#[test]
fn logs_in_as_ssh_would() {
    on_laptop(2, async {
        config_and_inventory().await;
        algorithms().await;
        here("mv ~/.ssh/id_ed25519* .");
        key_files().await;
        encrypted_keys().await;
        agent_and_certificates().await;
        passwords().await;
    });
}

fn with_key(path: &str) -> Target {
    Target { private_key: Some(path.into()), ..target("broker1") }
}

/// Makes a key that both hosts accept.
fn authorise(name: &str, options: &str) {
    let public = here(&format!("ssh-keygen -q -a 1 -N '' {options} -f {name}; cat {name}.pub"));
    for host in ["broker1", "broker2"] {
        on(host, &format!("echo '{public}' >>~admin/.ssh/authorized_keys"));
    }
}

async fn config_and_inventory() {
    here("printf 'Host first\nHostName broker1\n' >~/.ssh/included");
    ssh_config(
        "Include included\nMatch originalhost second exec true\nHostName broker2\nHost wrong\nUser nobody\nPort 1",
    );
    assert_eq!(login(target("first")).await.unwrap(), "admin@broker1");
    assert_eq!(login(target("second")).await.unwrap(), "admin@broker2");
    assert_eq!(login(Target { address: Some("second".into()), ..target("any") }).await.unwrap(), "admin@broker2");
    let corrected = Target { user: Some("admin".into()), port: Some(22), ..target_with("wrong", "HostName=broker2") };
    assert_eq!(login(corrected).await.unwrap(), "admin@broker2");
    unreachable(connect(target_with("wrong", "HostName=127.0.0.1")).await, &["wrong: 127.0.0.1:1", "refused"]);
    ssh_config("");
}

async fn algorithms() {
    sshd("broker1", "KexAlgorithms ecdh-sha2-nistp384\nCiphers aes256-ctr\nMACs hmac-sha2-512-etm@openssh.com");
    login(target("broker1")).await.unwrap();
    let restricted = target_with("broker1", "KexAlgorithms=curve25519-sha256");
    unreachable(connect(restricted).await, &["algorithm in common", "ecdh-sha2-nistp384"]);
    sshd("broker1", "KexAlgorithms sntrup761x25519-sha512@openssh.com\nCiphers aes128-gcm@openssh.com");
    login(target("broker1")).await.unwrap();
    sshd("broker1", "");
}

async fn key_files() {
    unreachable(connect(with_key("absent")).await, &["cannot log in as admin", "absent does not exist"]);
    for (name, options) in [("rsa", "-t rsa -b 2048"), ("pem", "-t rsa -b 2048 -m PEM"), ("ecdsa", "-t ecdsa")] {
        authorise(name, options);
        login(with_key(name)).await.unwrap();
    }
    here(
        r"{ printf '\357\273\277'; sed 's/$/\r/' id_ed25519; } >~/broker1.key; ssh-keygen -q -t ed25519 -N '' -f stranger",
    );
    login(target_with("broker1", "IdentityFile=~/%h.key")).await.unwrap();
    unreachable(connect(with_key("stranger")).await, &["stranger was refused", "the server accepts publickey"]);

    sshd("broker1", "MaxAuthTries 1");
    unreachable(connect(with_key("stranger")).await, &["Too many authentication failures", "IdentitiesOnly"]);
    sshd("broker1", "");
}

async fn encrypted_keys() {
    authorise("locked", "-t ed25519 -N sesame");
    unreachable(connect(with_key("locked")).await, &["locked: it needs a passphrase", "ssh-add"]);

    // The first key is one that no host takes, so its passphrase is never wanted.
    here("ssh-keygen -q -a 1 -t ed25519 -N other -f unwanted");
    ssh_config("IdentityFile unwanted\nIdentityFile locked");
    let (person, connector) = Person::answering(&["typo", "sesame"]);
    let hosts = ["broker1", "broker2"].map(target);
    for connection in join_all(hosts.iter().map(|host| connector.connect(host))).await {
        whoami(&connection.unwrap(), None).await.unwrap();
    }
    assert_eq!(person.questions(), ["Passphrase for locked"; 2]);
    ssh_config("");

    authorise("locked.pem", "-t rsa -b 2048 -m PEM -N sesame");
    here("rm locked.pem.pub");
    Person::answering(&["sesame"]).1.connect(&with_key("locked.pem")).await.unwrap();
}

async fn agent_and_certificates() {
    here("ssh-keygen -q -t ed25519 -N '' -f authority");
    upload("broker1", "authority.pub", "/etc/ssh/authority.pub");
    sshd("broker1", "TrustedUserCAKeys /etc/ssh/authority.pub");
    let _agent = Agent::start();
    for kind in ["ed25519", "rsa"] {
        here(&format!(
            "mkdir $0.{kind}; cd $0.{kind}; ssh-keygen -q -t {kind} -b 2048 -N '' -f key
             ssh-keygen -q -s ../authority -I test -n admin key.pub; cp key-cert.pub ../elsewhere; cp key* ..; ssh-add -qD"
        ));
        login(with_key("key")).await.unwrap();
        here("ssh-add -q key");
        login(target("broker1")).await.unwrap();
        here("ssh-add -qD; ssh-add -qk key");
        unreachable(connect(target("broker1")).await, &["the agent's key", "was refused"]);
        login(target_with("broker1", "CertificateFile=elsewhere")).await.unwrap();
    }

    for key in ["id_ed25519", "rsa", "-h broker1 ecdsa"] {
        here(&format!("ssh-add -qD; ssh-add -q stranger; ssh-add -q {key}"));
        login(target("broker1")).await.unwrap();
    }
    unreachable(connect(target("broker2")).await, &["the agent did not sign"]);
    for option in ["IdentitiesOnly=yes", "IdentityAgent=none"] {
        unreachable(connect(target_with("broker1", option)).await, &["cannot log in"]);
    }
    // A public key names one key of the agent.
    let named = Target { private_key: Some("ecdsa.pub".into()), ..target_with("broker1", "IdentitiesOnly=yes") };
    login(named).await.unwrap();
}

async fn passwords() {
    let with_password = |password: &str| Target { password: Some(Secret::new(password)), ..target("broker1") };
    let hosts = ["broker1", "broker2"];
    for host in hosts {
        on(
            host,
            &format!("echo 'admin:{PASSWORD}' | chpasswd; sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth"),
        );
    }
    for methods in ["KbdInteractiveAuthentication no", "KbdInteractiveAuthentication yes\nPasswordAuthentication no"] {
        hosts.iter().for_each(|host| sshd(host, methods));
        login(with_password(PASSWORD)).await.unwrap();
        let error = unreachable(connect(with_password("not-this")).await, &["the password was refused"]);
        assert!(!format!("{error:?}").contains("not-this"));
        unreachable(connect(target("broker1")).await, &["no password and no terminal"]);

        let (person, connector) = Person::answering(&["typo", PASSWORD]);
        for connection in join_all(hosts.map(target).iter().map(|host| connector.connect(host))).await {
            connection.unwrap();
        }
        assert_eq!(person.questions().len(), 2, "{:?}", person.questions());
        unreachable(Person::answering(&[]).1.connect(&target("broker1")).await, &["nobody answered"]);
    }

    sshd("broker1", "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive");
    unreachable(connect(with_key("rsa")).await, &["rsa was accepted, but is not enough"]);
    login(Target { private_key: Some("id_ed25519".into()), ..with_password(PASSWORD) }).await.unwrap();
}

//! Bastions, proxy commands, tunnels, and hosts that hang.

use std::time::Duration;

use futures::future::join_all;
use kmend::model::Failure;
use kmend::ssh::{Connection, Connector, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::laptop::*;

#[test]
fn reaches_hosts_through_bastions_and_proxies() {
    on_laptop(3, async {
        shared_bastions().await;
        failing_hops().await;
        proxy_commands().await;
        tunnels().await;
    });
}

#[test]
fn a_host_that_hangs_holds_up_no_other() {
    on_laptop(2, async {
        silent_listeners().await;
        dead_link().await;
    });
}

/// Logs in to the host many times at once, in one run, and returns the addresses that it saw.
async fn crowd(host: Target, count: usize) -> (Vec<Connection>, Vec<String>) {
    let connector = Connector::new(None, PATIENCE);
    let visit = async || {
        let connection = connector.connect(&host).await.unwrap();
        let source = output(&mut connection.shell(None).await.unwrap(), "echo ${SSH_CLIENT%% *}").await.unwrap();
        (connection, source)
    };
    join_all((0..count).map(|_| visit())).await.into_iter().unzip()
}

fn address(host: &str) -> String {
    here(&format!("getent hosts {host} | cut -d' ' -f1"))
}

async fn shared_bastions() {
    // The laptop has no route to this port, and known_hosts lists the host without it.
    sshd("broker3", "Port 22\nPort 2222\nMaxStartups 10");
    for bastion in ["broker1", "broker2"] {
        sshd(bastion, "MaxStartups 1");
    }
    ssh_config("Host far\nHostName broker3\nPort 2222\nProxyJump broker1,admin@broker2:22");
    let (_connections, sources) = crowd(target("far"), 20).await;
    assert_eq!(sources, vec![address("broker2"); 20]);
    for bastion in ["broker1", "broker2"] {
        assert_eq!(on(bastion, "ss -Htn state established 'sport = 22' | wc -l"), "1");
    }

    ssh_config("Host broker3\nProxyJump broker2\nHost broker2\nProxyJump broker1");
    let (_connections, sources) = crowd(target("broker3"), 1).await;
    assert_eq!(sources, [address("broker2")]);
    assert_eq!(on("broker2", "ss -Htn state established 'sport = 22 and dst broker1' | wc -l"), "2");
    for bastion in ["broker1", "broker2"] {
        sshd(bastion, "");
    }
}

async fn failing_hops() {
    ssh_config("");
    let through = |jumps: &str| target_with("broker3", &format!("ProxyJump={jumps}"));
    unreachable(connect(through("broker1,nobody@broker2")).await, &["broker3: bastion broker2", "log in as nobody"]);
    unreachable(connect(through("broker1,broker2:9")).await, &["bastion broker2 (broker2:9)", "cannot connect"]);
    unreachable(connect(Target { port: Some(9), ..through("broker1") }).await, &["broker3:9 through broker1"]);
    ssh_config("Host broker1\nHostKeyAlias stranger");
    unreachable(connect(through("broker1")).await, &["bastion broker1", "host key", "unknown"]);
    ssh_config("Host broker1\nProxyJump broker2\nHost broker2\nProxyJump broker1");
    unreachable(connect(through("broker1")).await, &["loop"]);
    ssh_config("");
    sshd("broker1", "AllowTcpForwarding no");
    unreachable(connect(through("broker1")).await, &["through broker1", "AllowTcpForwarding"]);
}

async fn proxy_commands() {
    sshd("broker2", "MaxStartups 10");
    let (_connections, sources) = crowd(target_with("broker3", "ProxyCommand=ssh -W '%h:%p' %r@broker2"), 14).await;
    assert_eq!(sources, vec![address("broker2"); 14]);

    let refusing = target_with("broker3", "ProxyCommand=sh -c 'echo ran >>runs; echo token expired >&2'");
    unreachable(connect(refusing).await, &["the ProxyCommand said: token expired"]);
    assert_eq!(here("cat runs"), "ran");
    // As sshd does past MaxStartups, this hangs up on the first try.
    let busy = "ProxyCommand=sh -c 'mkdir tried 2>/dev/null || exec ssh -W %h:%p broker2'";
    assert_eq!(login(target_with("broker3", busy)).await.unwrap(), "admin@broker3");
}

/// Sends every byte value through a tunnel to a service that only the host can reach.
pub async fn assert_tunnels(host: &str) {
    let echo = "systemd-run -q -u echo systemd-socket-activate -l 127.0.0.1:7 --inetd -a cat";
    on(
        host,
        &format!("systemctl -q is-active echo || {echo}; until ss -Htln 'sport = 7' | grep -q .; do sleep .1; done"),
    );
    let connection = connect(target(host)).await.unwrap();
    let sent: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let mut received = vec![0; sent.len()];
    let (mut reader, mut writer) = tokio::io::split(connection.tunnel("127.0.0.1", 7).await.unwrap());
    tokio::try_join!(writer.write_all(&sent), reader.read_exact(&mut received)).unwrap();
    assert!(sent == received);

    let mut hangs_up = connection.tunnel("localhost", 22).await.unwrap();
    hangs_up.write_all(b"not SSH\n").await.unwrap();
    let mut answer = String::new();
    hangs_up.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("SSH-2.0-"), "{answer}");

    // More than MaxSessions, so neither a failed tunnel nor a dropped one may stay open.
    for _ in 0..12 {
        let error = connection.tunnel("127.0.0.1", 9).await.err().unwrap();
        assert!(error.failure == Failure::Task && error.cause.contains("127.0.0.1:9"), "{error}");
        connection.tunnel("127.0.0.1", 7).await.unwrap();
    }
}

async fn tunnels() {
    for forwarding in ["yes", "no"] {
        sshd("broker1", &format!("AllowTcpForwarding {forwarding}"));
        assert_tunnels("broker1").await;
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let laptop = connect(Target { local: true, ..target("localhost") }).await.unwrap();
    laptop.tunnel("127.0.0.1", listener.local_addr().unwrap().port()).await.unwrap();
    listener.accept().await.unwrap();
}

async fn silent_listeners() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    ssh_config(&format!("Host hung\nHostName 127.0.0.1\nPort {}", silent.local_addr().unwrap().port()));
    let connector = Connector::new(None, Duration::from_secs(3600));
    let (hung, healthy) = (target("hung"), target("broker1"));
    tokio::select! {
        biased;
        _ = join_all((0..20).map(|_| connector.connect(&hung))) => panic!("a silent listener answered"),
        connection = connector.connect(&healthy) => whoami(&connection.unwrap(), None).await.unwrap(),
    };

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    ssh_config(&format!(
        "Host hung\nHostName 127.0.0.1\nPort {}\nConnectTimeout 1",
        silent.local_addr().unwrap().port()
    ));
    let behind = target_with("broker1", "ProxyJump=hung");
    for result in join_all((0..5).map(|_| connector.connect(&behind))).await {
        unreachable(result, &["bastion hung", "no SSH handshake in 1s"]);
    }
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

async fn dead_link() {
    let connection = connect(target("broker2")).await.unwrap();
    let idle = connect(target("broker1")).await.unwrap();
    let mut shell = connection.shell(None).await.unwrap();
    output(&mut shell, "true").await.unwrap();
    here("ip link set broker2 down");
    let scripts = ["true".to_owned()];
    let (ran, tunnel) = tokio::join!(shell.run(&scripts, None), connection.tunnel("127.0.0.1", 22));
    unreachable(ran, &["broker2", "stopped answering"]);
    unreachable(tunnel, &["stopped answering"]);
    assert!(connection.is_closed());
    assert_eq!(whoami(&idle, None).await.unwrap(), "admin@broker1");
}

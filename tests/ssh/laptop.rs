//! Runs a test's body on a lab's laptop, and gives it what an admin has there.

use std::collections::VecDeque;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use kmend::model::{Error, Failure, Result, Secret};
use kmend::ssh::{Connection, Connector, Prompt, Shell, Sudo, Target};

use crate::lab::{LAB_SCRIPT, Lab, Run, wait_until};

const LAB_NAME: &str = "KMEND_TEST_LAB";
const AGENT_SOCKET: &str = "agent.socket";
/// Only a hang reaches it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Starts a lab and runs the calling test again inside its laptop, where `body` then runs.
pub fn on_laptop(hosts: usize, body: impl Future<Output = ()> + Send + 'static) {
    if env::var_os(LAB_NAME).is_some() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        return runtime.block_on(runtime.spawn(body)).unwrap();
    }
    let lab = Lab::hosts(hosts).start();
    let mut command = lab.laptop("timeout");
    let name = command.get_args().nth(1).unwrap().to_owned();
    command.arg("10m").arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    let run = Run::of(command.env(LAB_NAME, name).env("SSH_AUTH_SOCK", lab.dir().join(AGENT_SOCKET))).succeeded();
    assert!(run.stdout.contains(" 1 passed"), "{run}");
}

/// Runs a script on the laptop.
#[track_caller]
pub fn here(script: &str) -> String {
    Run::of(Command::new("sh").args(["-ec", script])).succeeded().stdout.trim_end().to_owned()
}

/// Runs a script as root on a host, without SSH.
#[track_caller]
pub fn on(host: &str, script: &str) -> String {
    Run::of(host_command(host).args(["sh", "-ec", script])).succeeded().stdout.trim_end().to_owned()
}

fn host_command(host: &str) -> Command {
    let mut command = Command::new(LAB_SCRIPT);
    command.args(["host", &env::var(LAB_NAME).unwrap(), host]);
    command
}

pub fn upload(host: &str, from: impl AsRef<Path>, to: &str) {
    let mut command = host_command(host);
    Run::of(command.args(["sh", "-ec", &format!("cat >{to}")]).stdin(fs::File::open(from).unwrap())).succeeded();
}

/// Restarts a host's sshd with these lines ahead of its own settings.
#[track_caller]
pub fn sshd(host: &str, lines: &str) {
    on(
        host,
        &format!("echo '{lines}' >/etc/ssh/sshd_config.d/test.conf; systemctl reset-failed; systemctl restart ssh"),
    );
}

/// Replaces the laptop's ssh_config.
pub fn ssh_config(lines: &str) {
    fs::write(env::home_dir().unwrap().join(".ssh/config"), format!("{lines}\nHost *\nUser admin\n")).unwrap();
}

/// A running ssh-agent, at the laptop's SSH_AUTH_SOCK.
pub struct Agent(Child);

impl Agent {
    pub fn start() -> Self {
        let agent = Command::new("ssh-agent").args(["-D", "-a", AGENT_SOCKET]).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the agent listens", || Run::of(Command::new("ssh-add").arg("-l")).code == 1);
        Self(agent)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Someone at the terminal, with a list of answers to give.
pub struct Person {
    answers: Mutex<VecDeque<&'static str>>,
    questions: Mutex<Vec<String>>,
}

impl Person {
    pub fn answering(answers: &[&'static str]) -> (Arc<Self>, Connector) {
        let person =
            Arc::new(Self { answers: Mutex::new(answers.iter().copied().collect()), questions: Mutex::default() });
        (person.clone(), Connector::new(Some(person), PATIENCE))
    }

    pub fn questions(&self) -> Vec<String> {
        self.questions.lock().unwrap().clone()
    }
}

impl Prompt for Person {
    fn secret(&self, question: &str) -> Option<Secret> {
        self.questions.lock().unwrap().push(question.to_owned());
        self.answers.lock().unwrap().pop_front().map(Secret::new)
    }

    fn confirm(&self, question: &str) -> bool {
        self.secret(question) == Some(Secret::new("yes"))
    }
}

pub fn target(name: &str) -> Target {
    Target { name: name.to_owned(), ..Target::default() }
}

/// A host with one `-o` option.
pub fn target_with(name: &str, option: &str) -> Target {
    Target { ssh_args: vec!["-o".to_owned(), option.to_owned()], ..target(name) }
}

/// A new run with no terminal.
pub async fn connect(target: Target) -> Result<Connection> {
    Connector::new(None, PATIENCE).connect(&target).await
}

pub async fn output(shell: &mut Shell, script: &str) -> Result<String> {
    let output = shell.run(&[script.to_owned()], Some(PATIENCE)).await?.remove(0);
    assert_eq!(output.status, 0, "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout).unwrap().trim_end().to_owned())
}

/// `user@host`, as a shell on the connection sees it.
pub async fn whoami(connection: &Connection, sudo: Option<&Sudo>) -> Result<String> {
    output(&mut connection.shell(sudo).await?, "echo $(id -un)@$(uname -n)").await
}

/// Logs in, in a new run with no terminal, and says as whom.
pub async fn login(target: Target) -> Result<String> {
    whoami(&connect(target).await?, None).await
}

/// Checks that the error is about reaching a host, says each of `phrases`, and says what to do next.
#[track_caller]
pub fn unreachable<T>(result: Result<T>, phrases: &[&str]) -> Error {
    let Err(error) = result else { panic!("succeeded, but should have said {phrases:?}") };
    assert!(error.failure == Failure::Unreachable && error.host.is_some() && error.hint.is_some(), "{error:?}");
    assert!(phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{error}\nshould say {phrases:?}");
    error
}

//! One long-lived `/bin/sh` that runs batches of scripts, each batch in one round trip.

use std::time::Duration;

use super::connection::Connection;
use super::process::{Event, Preamble, Process};
use super::quote::quote;
use super::sudo::{self, Sudo};
use super::text::{last_words, nonce};
use crate::model::{Error, Result};

/// The most that one batch may write.
const OUTPUT_LIMIT_MIB: usize = 128;
const STATUS_DIGITS: usize = 3;

const PLAIN_SHELL: &str = r#"exec /bin/sh -c 'exec /bin/sh -s -- ${LC_ALL+"$LC_ALL"}'"#;

/// A mark is put together only as it is printed, so `set -x` cannot forge one.
const SETUP: &str = r#"
unset kmend_login_lc_all
if [ $# -gt 0 ]; then kmend_login_lc_all=$1; shift; fi
export LC_ALL=C PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
kmend_mark() { printf '\036%s%03d' "$1" $(($2 & 255)); printf '\036%s000' "$1" >&2; }
"#;

#[derive(Clone, Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub struct Shell {
    connection: Connection,
    sudo_user: Option<String>,
    /// Taken for the length of a batch, and put back only if that ends well.
    process: Option<Process>,
    /// Why `process` is gone.
    failure: Option<Error>,
    set_up: bool,
}

impl Shell {
    pub(super) async fn start(connection: &Connection, sudo: Option<&Sudo>) -> Result<Self> {
        let process = match sudo {
            Some(sudo) => sudo.start(connection).await?,
            None => connection.start(PLAIN_SHELL.to_owned()).await?,
        };
        let sudo_user = sudo.map(|sudo| sudo.user.clone());
        Ok(Self { connection: connection.clone(), sudo_user, process: Some(process), failure: None, set_up: false })
    }

    /// Runs the scripts in order, in the shell itself and with no input, once all of them have arrived. Together
    /// they may write 128 MiB. After a failed batch, or one whose future was dropped, every call fails.
    pub async fn run(&mut self, scripts: &[String], timeout: Option<Duration>) -> Result<Vec<Output>> {
        let host = self.connection.name.clone();
        if scripts.iter().any(|script| script.contains('\0')) {
            return Err(Error::input("a command, path or value holds a NUL character, which sh cannot take")
                .hint("remove it")
                .on(&host));
        }
        let Some(mut process) = self.process.take() else {
            let abandoned = || Error::task("an earlier command was interrupted").hint("run kmend again").on(&host);
            return Err(self.failure.clone().unwrap_or_else(abandoned));
        };
        let batch = self.exchange(&mut process, scripts);
        let result = match timeout {
            None => batch.await,
            Some(limit) => tokio::time::timeout(limit, batch).await.unwrap_or_else(|_| {
                Err(Error::unreachable(format!("the host's shell did not finish in {limit:?}"))
                    .hint("look on the host for a hung command, login script or file system"))
            }),
        };
        let result = result.map_err(|error| error.on(&host));
        match &result {
            Ok(_) => self.process = Some(process),
            Err(error) => self.failure = Some(error.clone()),
        }
        result
    }

    async fn exchange(&mut self, process: &mut Process, scripts: &[String]) -> Result<Vec<Output>> {
        let mark = nonce();
        let first = !std::mem::replace(&mut self.set_up, true);
        process.write([if first { SETUP } else { "" }, &batch_text(scripts, &mark)].concat()).await;

        let (mut stdout, mut stderr) = (Frames::new(&mark), Frames::new(&mark));
        let (mut size, mut exit) = (0, None);
        // The first frame is what came before the batch: the noise of login scripts and background jobs.
        while stdout.done.len().min(stderr.done.len()) <= scripts.len() {
            size += match process.events.recv().await {
                Some(Event::Stdout(bytes)) => stdout.add(&bytes),
                Some(Event::Stderr(bytes)) => stderr.add(&bytes),
                Some(Event::Exit(status)) => {
                    exit = Some(status);
                    0
                }
                None if first && stdout.done.is_empty() => {
                    let said = Preamble { stdout: stdout.open, stderr: stderr.open };
                    return Err(sudo::explain(&self.connection, self.sudo_user.as_deref(), &said).await);
                }
                None => {
                    self.connection.check_open()?;
                    let how = exit.map_or("was killed".to_owned(), |status| format!("exited with status {status}"));
                    let cause = format!("the host's shell {how}: {}", last_words(&stderr.open));
                    return Err(Error::task(cause.trim_end_matches([':', ' '])).hint("run kmend again"));
                }
            };
            if size > OUTPUT_LIMIT_MIB << 20 {
                return Err(Error::task(format!("the host sent more than {OUTPUT_LIMIT_MIB} MiB of output at once"))
                    .hint("send large output to a file on the host"));
            }
        }
        let frames = stdout.done.into_iter().zip(stderr.done).skip(1);
        Ok(frames.map(|((stdout, status), (stderr, _))| Output { status, stdout, stderr }).collect())
    }
}

/// sh parses the outer braces whole before it runs anything. `command eval` keeps a script's syntax error, or a
/// stray quote or brace, from reaching the shell or the other scripts.
fn batch_text(scripts: &[String], mark: &str) -> String {
    let mut text = format!("{{ kmend_mark {mark} 0\n");
    for script in scripts {
        text.extend(["{ command eval ", &quote(&format!(" {script}")), "\n} </dev/null; kmend_mark ", mark, " $?\n"]);
    }
    text + "}\n"
}

/// Cuts a stream at each mark.
struct Frames {
    mark: Vec<u8>,
    /// Each script's bytes and status.
    done: Vec<(Vec<u8>, i32)>,
    open: Vec<u8>,
}

impl Frames {
    fn new(mark: &str) -> Self {
        Self { mark: format!("\x1e{mark}").into_bytes(), done: Vec::new(), open: Vec::new() }
    }

    /// Returns the number of bytes added.
    fn add(&mut self, bytes: &[u8]) -> usize {
        let width = self.mark.len() + STATUS_DIGITS;
        let mut from = self.open.len().saturating_sub(width);
        self.open.extend_from_slice(bytes);
        let mut start = 0;
        while let Some(at) = memchr::memmem::find(&self.open[from..], &self.mark).map(|offset| from + offset)
            && let Some(digits) = self.open.get(at + self.mark.len()..at + width)
        {
            let status = String::from_utf8_lossy(digits).parse().unwrap_or(255);
            self.done.push((self.open[start..at].to_vec(), status));
            (start, from) = (at + width, at + width);
        }
        self.open.drain(..start);
        bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Failure;
    use futures::FutureExt;
    use proptest::prelude::*;

    async fn shell() -> Shell {
        Connection::local("here", Duration::from_secs(60)).shell(None).await.unwrap()
    }

    async fn run(shell: &mut Shell, script: &str) -> Result<Output> {
        Ok(shell.run(&[script.to_owned()], None).await?.remove(0))
    }

    #[test]
    fn a_batch_that_was_cut_short_runs_nothing() {
        let text = batch_text(&["echo one\n}".to_owned(), "echo two".to_owned()], "mark");
        let printed = |text: &str| {
            std::process::Command::new("/bin/sh").args(["-c", &format!("{SETUP}{text}")]).output().unwrap().stdout
        };
        assert!(String::from_utf8(printed(&text)).unwrap().contains("two"));
        for length in 0..text.trim_end().len() {
            assert_eq!(printed(&text[..length]), b"", "{}", &text[..length]);
        }
    }

    #[tokio::test]
    async fn a_shell_that_ran_out_of_time_fails_from_then_on() {
        let mut shell = shell().await;
        let error = shell.run(&["sleep 2; echo stale".to_owned()], Some(Duration::ZERO)).await.unwrap_err();
        assert_eq!(error.failure, Failure::Unreachable);
        assert_eq!(run(&mut shell, "true").await.unwrap_err(), error);
    }

    #[tokio::test]
    async fn a_dropped_batch_never_answers_a_later_one() {
        let mut shell = shell().await;
        assert!(run(&mut shell, "echo stale").now_or_never().is_none());
        assert!(run(&mut shell, "true").await.unwrap_err().cause.contains("interrupted"));
    }

    #[tokio::test]
    async fn an_exit_is_reported_even_if_a_job_holds_the_output_open() {
        let error = run(&mut shell().await, "sleep 3 & echo why >&2; exit 7").await.unwrap_err();
        assert_eq!(
            (error.failure, error.cause.as_str()),
            (Failure::Task, "the host's shell exited with status 7: why")
        );
    }

    #[tokio::test]
    async fn endless_output_and_nul_characters_are_refused() {
        let mut shell = shell().await;
        assert_eq!(run(&mut shell, "echo \0").await.unwrap_err().failure, Failure::Input);
        assert!(run(&mut shell, "cat /dev/zero").await.unwrap_err().cause.contains("128 MiB"));
    }

    proptest! {
        #![proptest_config(crate::ssh::seeded(300))]

        #[test]
        fn frames_do_not_depend_on_how_the_stream_arrives(
            frames in prop::collection::vec(("[\x1em0\n]{0,12}".prop_map(String::into_bytes), 0..256), 0..6),
            chunk in 1..30usize,
        ) {
            let framed = |(bytes, status): &(Vec<u8>, i32)| [bytes, format!("\x1emark{status:03}").as_bytes()].concat();
            let mut cut = Frames::new("mark");
            for bytes in frames.iter().flat_map(framed).collect::<Vec<_>>().chunks(chunk) {
                cut.add(bytes);
            }
            prop_assert_eq!(cut.done, frames);
        }
    }
}

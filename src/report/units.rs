//! A systemd service and timer that run one command.

use super::{Report, plain};
use crate::formats::unit::quote;
use crate::model::{Error, Result};

/// What the timer is to run, as it would be run here.
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<String>,
    pub folder: String,
    pub user: String,
    pub environment: Vec<(String, String)>,
    /// Further times for the timer, as `OnCalendar=` spells them.
    pub calendars: Vec<String>,
    /// What the admin must do before the first run.
    pub remarks: Vec<String>,
}

impl Report {
    pub fn units(self, invocation: &Invocation) -> Result<()> {
        let (service, timer) = (service(invocation)?, timer(invocation));
        let data = serde_json::json!({ "version": 1, "service": service, "timer": timer });
        self.result(&data, &[], || format!("{service}\n{timer}"))
    }
}

fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) { text.to_owned() } else { quote(text) }
}

fn service(invocation: &Invocation) -> Result<String> {
    let Invocation { program, arguments, folder, user, environment, remarks, .. } = invocation;
    // These settings have no quoting, and systemd refuses a program with a quote in its path.
    let is_awkward = |text: &str| text.contains(char::is_control) || text.ends_with([' ', '\\']);
    let paths = [folder, user, program].into_iter().filter(|it| is_awkward(it));
    if let Some(path) = paths.chain(Some(program).filter(|it| it.contains(['"', '\'', '\\']))).next() {
        return Err(Error::input(format!("a unit file cannot name `{path}`")).hint("use a plainer path"));
    }
    let arguments: String = arguments.iter().map(|it| format!(" {}", word(&it.replace('$', "$$")))).collect();
    let variables =
        environment.iter().map(|(name, value)| format!("Environment={}\n", word(&format!("{name}={value}"))));
    let remarks: String = remarks.iter().map(|remark| format!("# {}\n", plain(remark))).collect();
    Ok(format!(
        "# /etc/systemd/system/kmend-drift.service
{remarks}[Unit]
Description=Check Kafka's hosts for drift
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
User={}
WorkingDirectory={}
{}ExecStart={}{arguments}
# Drift that is still there is a result, not a failure of the service.
SuccessExitStatus=3
# A stop lets the current wave finish.
KillSignal=SIGINT
KillMode=mixed
TimeoutStopSec=30min
",
        user.replace('%', "%%"),
        folder.replace('%', "%%"),
        variables.collect::<String>(),
        word(program),
    ))
}

fn timer(invocation: &Invocation) -> String {
    let openings: String = invocation.calendars.iter().map(|times| format!("OnCalendar={times}\n")).collect();
    format!(
        "# /etc/systemd/system/kmend-drift.timer
[Unit]
Description=Check Kafka's hosts for drift

[Timer]
OnCalendar=*:0/15
{openings}AccuracySec=1s

[Install]
WantedBy=timers.target
"
    )
}

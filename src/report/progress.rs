//! Events as live lines on a terminal, and as plain lines anywhere else.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::plain;
use crate::formats::secrets;
use crate::model::{Event, Events};

/// Without a terminal, a wait is told once it has lasted this long, and again at the longer interval.
const FIRST_MENTION: Duration = Duration::from_secs(1);
const LATER_MENTIONS: Duration = Duration::from_secs(10);
/// More live lines than this would scroll.
const MOST_LINES: usize = 12;

#[derive(Clone)]
pub struct Progress {
    bars: Option<MultiProgress>,
    waits: Arc<Mutex<HashMap<String, Wait>>>,
    is_verbose: bool,
}

struct Wait {
    text: String,
    bar: Option<ProgressBar>,
    next_mention: Instant,
}

impl Progress {
    pub fn new(is_verbose: bool) -> Self {
        let bars = std::io::stderr().is_terminal().then(MultiProgress::new).filter(|bars| !bars.is_hidden());
        let progress = Self { bars, waits: Arc::default(), is_verbose };
        if progress.bars.is_none() {
            let progress = progress.clone();
            std::thread::spawn(move || progress.mention_waits());
        }
        progress
    }

    fn mention_waits(&self) {
        loop {
            std::thread::sleep(FIRST_MENTION / 4);
            let mut waits = self.waits.lock().unwrap_or_else(PoisonError::into_inner);
            for (subject, wait) in waits.iter_mut().filter(|(_, wait)| wait.next_mention <= Instant::now()) {
                wait.next_mention = Instant::now() + LATER_MENTIONS;
                self.print(subject, &wait.text);
            }
        }
    }

    pub fn events(&self) -> Events {
        let progress = self.clone();
        Events::new(move |event| progress.show(event))
    }

    /// Takes the live lines off the screen while something else is printed or asked.
    pub fn suspend<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.bars {
            Some(bars) => bars.suspend(work),
            None => work(),
        }
    }

    pub fn clear(&self) {
        let mut waits = self.waits.lock().unwrap_or_else(PoisonError::into_inner);
        waits.drain().filter_map(|(_, wait)| wait.bar).for_each(|bar| bar.finish_and_clear());
    }

    fn show(&self, event: Event) {
        let mut waits = self.waits.lock().unwrap_or_else(PoisonError::into_inner);
        let mut end_wait =
            |subject: &str| waits.remove(subject).and_then(|wait| wait.bar).inspect(ProgressBar::finish_and_clear);
        match event {
            Event::Idle { subject } => drop(end_wait(&subject)),
            Event::Done { subject, text } => {
                end_wait(&subject);
                self.print(&subject, &text);
            }
            Event::Detail { subject, text } if self.is_verbose => self.print(&subject, &text),
            Event::Detail { .. } => {}
            Event::Waiting { subject, text } => {
                let bars = self.bars.as_ref().filter(|_| waits.len() < MOST_LINES);
                let wait = waits.entry(subject.clone()).or_insert_with(|| Wait {
                    text: String::new(),
                    bar: bars.map(spinner),
                    next_mention: Instant::now() + FIRST_MENTION,
                });
                wait.bar.iter().for_each(|bar| bar.set_message(line(&subject, &text).replace('\n', " ")));
                wait.text = text;
            }
        }
    }

    fn print(&self, subject: &str, text: &str) {
        let _ = self.suspend(|| writeln!(std::io::stderr(), "{}", line(subject, text)));
    }
}

fn line(subject: &str, text: &str) -> String {
    format!("{}: {}", style(plain(subject)).cyan().for_stderr(), plain(&secrets::mask(text)))
}

fn spinner(bars: &MultiProgress) -> ProgressBar {
    let look = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = bars.add(ProgressBar::new_spinner().with_style(look));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

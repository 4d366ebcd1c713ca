//! What workers tell the reporter while a command runs.

use std::sync::Arc;

/// The subject is a host's name, or a word such as `cluster`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// What the subject is waiting for now. Replaces its last such line.
    Waiting { subject: String, text: String },
    /// A finished step, worth keeping on the screen. Ends the subject's wait.
    Done { subject: String, text: String },
    /// Ends the subject's wait with nothing to keep.
    Idle { subject: String },
    /// Shown only with `-v`.
    Detail { subject: String, text: String },
}

#[derive(Clone)]
pub struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub fn new(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(sink))
    }

    pub fn waiting(&self, subject: &str, text: impl Into<String>) {
        self.0(Event::Waiting { subject: subject.to_owned(), text: text.into() });
    }

    pub fn done(&self, subject: &str, text: impl Into<String>) {
        self.0(Event::Done { subject: subject.to_owned(), text: text.into() });
    }

    pub fn idle(&self, subject: &str) {
        self.0(Event::Idle { subject: subject.to_owned() });
    }

    pub fn detail(&self, subject: &str, text: impl Into<String>) {
        self.0(Event::Detail { subject: subject.to_owned(), text: text.into() });
    }
}

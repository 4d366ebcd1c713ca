//! What a rule is, and what it says when it trips.

use serde::Serialize;
use serde_json::{Map, Value};

/// Variables for an inventory, by name.
pub type Variables = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Worth knowing, and often meant. It does not fail the audit.
    Note,
    Warning,
    /// One ordinary fault loses data or stops clients.
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

/// Each family keeps its rules as constants, and lists them in its `RULES`.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// Waivers and scripts name it, so it never changes. It starts with its family, as in `topic-min-isr`.
    pub id: &'static str,
    pub severity: Severity,
    /// What is wrong, in a few words.
    pub title: &'static str,
    /// Why that matters, in a sentence or two.
    pub reason: &'static str,
}

/// One rule, tripped by one thing. A report groups the findings of a rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: &'static Rule,
    /// A host, a topic, a setting or a client's file: what a waiver's glob is matched with.
    pub subject: String,
    /// What was seen.
    pub evidence: String,
    /// What to do, in words. A report tells equal texts once.
    pub fix: String,
    /// The fix as variables, where kmend can make it.
    pub variables: Variables,
}

impl Rule {
    pub fn found(
        &'static self,
        subject: impl Into<String>,
        evidence: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        let (subject, evidence, fix) = (subject.into(), evidence.into(), fix.into());
        Finding { rule: self, subject, evidence, fix, variables: Variables::new() }
    }
}

impl Finding {
    pub fn setting(mut self, variable: &str, value: impl Into<Value>) -> Self {
        self.variables.insert(variable.to_owned(), value.into());
        self
    }
}

//! The outcome of a command that ran to its end.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

pub struct Run {
    /// The exit code, or 128 plus the signal that ended the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Run {
        assert!(self.code == code, "expected exit {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Run {
        self.exited(0)
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        Run {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

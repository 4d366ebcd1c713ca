//! `slurp`: a file's bytes, in base64.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Args, Module, Outcome, aliased, required, spec};
use crate::host::{View, Viewed};
use crate::model::Error;

pub static MODULE: Module =
    Module { spec: spec("slurp", &[aliased(required("src", "The file to read."), &["path"])]), run, target: None };

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let src = args.required("src")?;
    let content = view.read(&src)?.ok_or_else(|| Error::task(format!("there is no file {src} to read")))?;
    Ok(Outcome::default()
        .with("content", BASE64_STANDARD.encode(content))
        .with("encoding", "base64")
        .with("source", src))
}

//! `debug`: shows a message or a variable.

use super::{Args, Module, Outcome, optional, spec};
use crate::host::{View, Viewed};
use crate::model::Error;
use crate::playbook::{RenderError, to_text};

pub static MODULE: Module = Module {
    spec: spec(
        "debug",
        &[
            optional("msg", "The text to show."),
            optional("var", "An expression whose value to show."),
            optional("verbosity", "Above 0, the task shows nothing."),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    if args.number("verbosity")?.unwrap_or(0u32) > 0 {
        return Ok(Outcome::default());
    }
    let message = match args.task.args.get("var") {
        None => args.text("msg")?.unwrap_or("Hello world!".to_owned()),
        Some(var) => {
            // Rendering it first would let text from a host become an expression.
            let expression = var
                .as_literal_str()
                .ok_or_else(|| Error::input("`var` takes a bare expression").hint("drop the {{ }}, or use `msg`"))?;
            match args.scope.evaluate(expression) {
                Ok(value) => {
                    let message = Some(format!("{expression}: {}", to_text(&value)));
                    return Ok(Outcome { message, ..Outcome::default() }.with(expression, serde_json::json!(value)));
                }
                Err(RenderError::Failed(error)) => format!("{expression}: {}", error.cause),
                Err(unknown) => return Err(unknown.into()),
            }
        }
    };
    Ok(Outcome { message: Some(message.clone()), ..Outcome::default() }.with("msg", message))
}

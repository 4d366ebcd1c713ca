//! `assert`: fails unless every condition holds.

use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed};

pub static MODULE: Module = Module {
    spec: spec(
        "assert",
        &[
            required("that", "A condition, or a list of them."),
            aliased(optional("fail_msg", "What to say if one does not hold."), &["msg"]),
            optional("success_msg", "What to say if all hold."),
            optional("quiet", "Say nothing if all hold."),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    let conditions = args.task.args.get("that").map(|that| that.as_conditions()).transpose()?.unwrap_or_default();
    for condition in &conditions {
        if !args.scope.test(std::slice::from_ref(condition))? {
            let failure = args.text("fail_msg")?.unwrap_or(format!("the assertion `{condition}` is false"));
            return Ok(Outcome { failure: Some(failure), ..Outcome::default() });
        }
    }
    let message = if args.flag("quiet", false)? { None } else { args.text("success_msg")? };
    Ok(Outcome { message, ..Outcome::default() }.with("msg", "All assertions passed"))
}

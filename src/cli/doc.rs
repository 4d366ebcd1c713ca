//! `kmend doc`

use super::Ending;
use crate::model::{Error, nearest};
use crate::modules::specs;
use crate::playbook::ModuleSpec;
use crate::report::print;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmend doc lineinfile")]
pub struct Arguments {
    /// A module's short or full name; without it, all modules are listed
    module: Option<String>,
}

pub fn run(arguments: Arguments) -> Ending {
    let text = match arguments.module {
        Some(name) => page(named(&name)?),
        None => specs().iter().map(|spec| format!("{}\n", spec.name)).collect(),
    };
    print(text.as_bytes())?;
    Ok(None)
}

fn named(name: &str) -> Result<&'static ModuleSpec, Error> {
    specs().into_iter().find(|spec| spec.answers_to(name)).ok_or_else(|| {
        Error::input(format!("unknown module `{name}`")).hint(match nearest(name, specs().iter().map(|it| it.name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`kmend doc` lists them".to_owned(),
        })
    })
}

fn page(spec: &ModuleSpec) -> String {
    let names = |name, aliases: &[&str]| [&[name], aliases].concat().join(", ");
    let mut page = format!("{}\n\n", names(spec.name, spec.aliases));
    for param in spec.params {
        let required = if param.required { " (required)" } else { "" };
        page += &format!("  {}{required}\n      {}\n", names(param.name, param.aliases), param.about);
    }
    if spec.params.is_empty() {
        page += if spec.any_params { "  Takes any names.\n" } else { "  Takes no parameters.\n" };
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_found_by_any_of_its_names() {
        let slurp = "slurp\n\n  src, path (required)\n      The file to read.\n";
        assert_eq!(page(named("ansible.builtin.slurp").unwrap()), slurp);
        assert_eq!(named("ansible.posix.sysctl").unwrap().name, "sysctl");
        assert_eq!(named("slrup").unwrap_err().hint.unwrap(), "did you mean `slurp`?");
    }
}

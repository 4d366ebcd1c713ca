//! `kmend completions` and `kmend man`, both drawn from the parser.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Ending};
use crate::model::Error;
use crate::report::print;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmend completions bash >~/.local/share/bash-completion/completions/kmend")]
pub struct Completions {
    shell: Shell,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kmend man >kmend.1 && man ./kmend.1\n  kmend man apply >~/.local/share/man/man1/kmend-apply.1"
)]
pub struct Page {
    /// The command whose page to print [default: the page that lists them]
    command: Option<String>,
}

pub fn completions(Completions { shell }: Completions) -> Ending {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kmend", &mut script);
    print(&script)?;
    Ok(None)
}

pub fn man(Page { command }: Page) -> Ending {
    print(&page(command.as_deref())?)?;
    Ok(None)
}

fn page(name: Option<&str>) -> Result<Vec<u8>, Error> {
    let mut whole = Cli::command();
    whole.build();
    let command = name.map_or(Some(&whole), |name| whole.find_subcommand(name));
    let unknown = format!("there is no command `{}`", name.unwrap_or_default());
    let command = command.ok_or_else(|| Error::input(unknown).hint("`kmend --help` lists them"))?;
    let mut page = Vec::new();
    let man = Man::new(command.clone()).source(concat!("kmend ", env!("CARGO_PKG_VERSION")));
    man.render(&mut page).map_err(|error| Error::task(error.to_string()))?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_a_page_with_an_example() {
        for command in Cli::command().get_subcommands().map(clap::Command::get_name) {
            let page = String::from_utf8(page(Some(command)).unwrap()).unwrap();
            assert!(page.contains(&format!(".TH kmend-{command} 1")) && page.contains("Example"), "{page}");
        }
        assert!(page(Some("aply")).is_err());
    }
}

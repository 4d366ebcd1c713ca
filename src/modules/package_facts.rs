//! `package_facts`: every package that dpkg or rpm has installed.

use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::{Args, Module, Outcome, dnf, optional, spec};
use crate::host::{View, Viewed};
use crate::model::Error;
use crate::playbook::{Learned, Var};

pub static MODULE: Module = Module {
    spec: spec("package_facts", &[optional("manager", "`apt` or `rpm`; by default `auto`.")]),
    run,
    target: None,
};

const DPKG: &str =
    r"dpkg-query -W -f '${db:Status-Status}\t${Package}\t${Version}\t${Architecture}\t${Section}\n' 2>/dev/null";
const RPM: &str = r"rpm -qa --qf '%{NAME}\t%{VERSION}\t%{RELEASE}\t%{EPOCH}\t%{ARCH}\n'";

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let script = match args.choice("manager", &["auto", "apt", "rpm", "dnf", "yum", "zypper"])? {
        None | Some("auto") => format!("{DPKG} | grep . || {}", dnf::read_only(RPM)),
        Some("apt") => DPKG.to_owned(),
        Some(_) => dnf::read_only(RPM),
    };
    let output = view.probe(script)?;
    if output.status != 0 {
        return Err(Error::task("cannot list this host's packages").hint("kmend knows dpkg and rpm").into());
    }
    let packages = packages(&String::from_utf8_lossy(&output.stdout));
    let variables = vec![(Learned::PACKAGES.to_owned(), Var::Final(Serde(&packages).into()))];
    // An earlier step of a preview may yet install more.
    let outcome = Outcome { variables, found_nothing: true, ..Outcome::default() };
    Ok(outcome.with("ansible_facts", json!({ "packages": packages })))
}

fn packages(listing: &str) -> Map<String, Value> {
    let mut packages = Map::new();
    for line in listing.lines() {
        let (name, package) = match line.split('\t').collect::<Vec<_>>()[..] {
            ["installed", name, version, arch, category] => {
                (name, json!({ "name": name, "version": version, "arch": arch, "category": category, "source": "apt" }))
            }
            [name, version, release, epoch, arch] if epoch == "(none)" || epoch.parse::<u32>().is_ok() => (
                name,
                json!({
                    "name": name, "version": version, "release": release, "epoch": epoch.parse::<u32>().ok(),
                    "arch": Some(arch).filter(|arch| *arch != "(none)"), "source": "rpm",
                }),
            ),
            _ => continue,
        };
        packages.entry(name).or_insert(json!([])).as_array_mut().into_iter().for_each(|all| all.push(package.clone()));
    }
    packages
}

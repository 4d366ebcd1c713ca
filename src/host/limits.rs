//! The limits that PAM gives an account's sessions, and which limit on open files reaches a unit.

use super::entry::join;
use super::files::{NamedFile, borrowed};
use super::node::Node;
use super::unit::UnitFiles;
use super::view::{View, Viewed, all};
use crate::formats::limits::{self, Winner};
use crate::model::Error;
use crate::ssh::quote;

pub const LIMITS_FOLDER: &str = "/etc/security/limits.d";
const MOST_INCLUDE_LEVELS: usize = 4;

pub struct Account {
    pub name: String,
    uid: u32,
    /// The primary group comes first.
    groups: Vec<(String, u32)>,
}

impl View<'_> {
    pub fn account_of(&mut self, node: &Node) -> Viewed<Account> {
        let user = match &node.process {
            Some(process) => process.uid.to_string(),
            None => self.unit_files(&node.unit)?.last("User").map_or("root".to_owned(), |user| user.value.clone()),
        };
        let said = self.probe_text(format!("id -- \"$(k_user {})\"", quote(&user)))?;
        parse_id(&said).ok_or_else(|| Error::task(format!("{} runs as {user}, who has no account", node.unit)).into())
    }

    /// In PAM's order.
    pub fn limits_files(&mut self) -> Viewed<Vec<NamedFile>> {
        let (main, others) = (self.read_all(["/etc/security/limits.conf".to_owned()]), self.drop_ins(&[LIMITS_FOLDER]));
        Ok([main?, others?].concat())
    }

    /// Soft and hard. An account that is exempt from all limits counts as unlimited.
    pub fn login_open_files(&mut self, account: &Account) -> Viewed<(Option<Winner>, Option<Winner>)> {
        let files = self.limits_files()?;
        let (files, account) = (borrowed(&files), account.borrowed());
        let exempt = limits::exemption(&files, &account);
        let exempt = exempt.map(|(file, line)| Winner { value: u64::MAX, file, line, by_user_name: false });
        Ok(exempt.map_or_else(|| limits::effective(&files, &account, "nofile"), |it| (Some(it.clone()), Some(it))))
    }

    /// The soft and hard limits that a unit asks for. With `PAMName=`, PAM's beat its own.
    pub(super) fn open_files(&mut self, node: &Node, unit: &UnitFiles) -> Viewed<Option<(u64, u64)>> {
        let own = unit.open_files().map(|(limits, _)| limits);
        let Some(service) = unit.last("PAMName") else { return Ok(own) };
        let (applies, account, files) =
            (self.uses_pam_limits(&service.value), self.account_of(node), self.limits_files());
        if !applies? {
            return Ok(own);
        }
        let (soft, hard) = limits::effective(&borrowed(&files?), &account?.borrowed(), "nofile");
        let (own_soft, own_hard) = own.unwrap_or_default();
        let (soft, hard) = (soft.map_or(own_soft, |soft| soft.value), hard.map_or(own_hard, |hard| hard.value));
        Ok(Some((soft.min(hard), hard)))
    }

    fn uses_pam_limits(&mut self, service: &str) -> Viewed<bool> {
        let mut names = std::collections::BTreeSet::from([service.to_owned()]);
        for _ in 0..MOST_INCLUDE_LEVELS {
            let stacks = all(std::mem::take(&mut names).iter().map(|name| self.read(&join("/etc/pam.d", name))))?;
            for stack in stacks.iter().flatten() {
                for line in String::from_utf8_lossy(stack).lines() {
                    match line.split_whitespace().collect::<Vec<_>>()[..] {
                        ["@include", name, ..] | ["session", "include" | "substack", name, ..] => {
                            names.insert(name.to_owned());
                        }
                        ["session" | "-session", ..] if line.contains("pam_limits.so") => return Ok(true),
                        _ => {}
                    }
                }
            }
        }
        Ok(false)
    }
}

impl Account {
    fn borrowed(&self) -> limits::Account<'_> {
        limits::Account { name: &self.name, uid: self.uid, groups: &self.groups }
    }
}

/// `uid=999(kafka) gid=999(kafka) groups=999(kafka),4(adm)`
fn parse_id(text: &str) -> Option<Account> {
    let mut named = text.split(')').filter_map(|part| {
        let (id, name) = part.split_once('(')?;
        Some((name.to_owned(), id.rsplit(['=', ',']).next()?.parse().ok()?))
    });
    let (name, uid) = named.next()?;
    Some(Account { name, uid, groups: named.collect() })
}

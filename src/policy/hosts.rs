//! Judges the hosts that a command wants to download from.

use super::findings::{RuleFindings, SUBJECT_CHARS_MAX};
use super::host_names::{lists, normalize_host, without_port};
use super::rule_id::RuleId;
use super::user_rules::{self, NETWORK, SHELL, UserRule};
use crate::domain::Permissions;

impl RuleFindings<'_> {
    /// Judges the hosts that a call names beside its command.
    pub fn judge_named_hosts(&mut self, written: &[String]) {
        for text in written {
            let Some(host) = normalize_host(text.trim()) else {
                self.add(RuleId::BadHost, text);
                continue;
            };
            if self.table.disk.contained() {
                self.judge_host(&host, None);
            } else {
                // Nothing could hold the command to its hosts.
                self.tighten_for_host(&host);
                self.add_whole_network();
            }
        }
    }

    /// Judges a normalized host. An allow rule for the `download` that names it covers it too.
    pub(super) fn judge_host(&mut self, host: &str, download: Option<&str>) {
        // A person has to see all of the name that they approve.
        if host.len() > SUBJECT_CHARS_MAX {
            return self.add(RuleId::BadHost, host);
        }
        self.tighten_for_host(host);
        let table = self.table;
        let mut known = table.network.allow.iter().chain(&table.network.approved);
        if known.any(|entry| lists(entry, host)) {
            return;
        }
        let rules = &table.permissions.allow;
        let mut allowing = user_rules::matching(rules, &[NETWORK], host).next();
        if allowing.is_none()
            && let Some(command) = download
        {
            allowing = user_rules::matching(rules, &[SHELL], command).next();
        }
        self.add_host(host, allowing.as_ref());
    }

    /// The user's ask and deny rules hold for an address in any command that uses the network.
    pub(super) fn tighten_for_urls(&mut self, arguments: &[&str]) {
        for argument in arguments {
            if argument.contains("://")
                && let Some(host) = normalize_host(argument)
            {
                self.tighten_for_host(&host);
            }
        }
    }

    /// An ask or deny rule without a port covers every port.
    fn tighten_for_host(&mut self, host: &str) {
        self.tighten(&[NETWORK], host);
        self.tighten(&[NETWORK], without_port(host));
    }
}

/// The hosts of the user's allow rules, written as in `network.allow`. The proxy knows no
/// exceptions, so one that an ask or deny rule may overlap is left to the table, call by call.
pub fn allowed_hosts(permissions: &Permissions) -> Vec<String> {
    let mut stricter = Vec::new();
    for text in permissions.ask.iter().chain(&permissions.deny) {
        if let Ok(rule) = UserRule::parse(text)
            && rule.is_about(&[NETWORK])
        {
            stricter.push(rule);
        }
    }
    let mut hosts = Vec::new();
    for text in &permissions.allow {
        if let Ok(rule) = UserRule::parse(text)
            && rule.tool() == NETWORK
            && let Some(entry) = rule.subject()
            && is_an_entry(entry)
            && !stricter.iter().any(|other| may_overlap(other, entry))
        {
            hosts.push(entry.to_owned());
        }
    }
    hosts
}

/// Whether a rule's pattern is a host or `*.domain`, and no other kind of glob.
fn is_an_entry(pattern: &str) -> bool {
    let host = pattern.strip_prefix("*.").unwrap_or(pattern);
    !host.contains('[') && normalize_host(host).as_deref() == Some(host)
}

fn may_overlap(rule: &UserRule, entry: &str) -> bool {
    let name = without_port(entry);
    if rule.matches(&[NETWORK], entry) || rule.matches(&[NETWORK], name) {
        return true;
    }
    let (Some(ending), Some(pattern)) = (name.strip_prefix('*'), rule.subject()) else {
        return false;
    };
    !is_an_entry(pattern) || without_port(pattern).ends_with(ending)
}

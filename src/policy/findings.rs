//! Collects what the rules say about each part of a call. The strictest part wins.

use std::collections::BTreeSet;

use super::rule_id::RuleId;
use super::rules::{Class, Rule, Unless};
use super::table::Table;
use super::user_rules::{self, UserRule};
use crate::domain::{Decision, Grant, Mode, OnAsk, Reach, Verdict};

pub const SUBJECT_CHARS_MAX: usize = 120;

/// The findings about one call so far. Other files of this module add the `judge_*` methods that
/// fill it.
pub struct RuleFindings<'a> {
    pub table: &'a Table<'a>,
    tool: &'a str,
    found: Vec<RuleFinding>,
    /// The rules' own `grants`, which hold only if no part is opaque.
    extra_grants: Vec<Grant>,
    /// The hosts that the proxy has to let the call reach, and does not yet.
    hosts: BTreeSet<String>,
    /// The call asks for the whole network, so no part of it is narrowed to its hosts.
    pub wants_whole_network: bool,
    /// Some part may change something.
    pub changes: bool,
    /// Some part runs code that the table cannot see into.
    pub opaque: bool,
    /// A file of a dependency that some part writes to.
    pub patched: Option<String>,
}

/// What one rule says about one part of a call.
struct RuleFinding {
    verdict: Verdict,
    rule: String,
    reason: String,
    class: Option<Class>,
    /// The proxy serves it, so its class opens nothing.
    is_proxied: bool,
    /// The allow rule that would lift it, if the user's rules can.
    narrow_rule: Option<String>,
}

impl RuleFinding {
    fn of_rule(rule: &Rule, subject: &str, narrow_rule: Option<String>) -> Self {
        let subject = &subject[..subject.floor_char_boundary(SUBJECT_CHARS_MAX)];
        Self {
            verdict: rule.decision,
            rule: rule.name.clone(),
            reason: rule.reason.replace("{}", subject),
            class: rule.class,
            is_proxied: false,
            narrow_rule,
        }
    }

    /// What one of the user's own rules says.
    fn of_user(verdict: Verdict, rule: &UserRule, class: Option<Class>) -> Self {
        Self {
            verdict,
            rule: rule.to_string(),
            reason: format!("your settings list it under permissions.{verdict}"),
            class,
            is_proxied: false,
            narrow_rule: None,
        }
    }
}

impl<'a> RuleFindings<'a> {
    pub fn new(table: &'a Table<'a>, tool: &'a str) -> Self {
        Self {
            table,
            tool,
            found: Vec::new(),
            extra_grants: Vec::new(),
            hosts: BTreeSet::new(),
            wants_whole_network: false,
            changes: false,
            opaque: false,
            patched: None,
        }
    }

    /// Records a built-in rule that none of the user's allow rules can lift.
    pub fn add(&mut self, id: RuleId, subject: &str) {
        self.found
            .push(RuleFinding::of_rule(id.rule(), subject, None));
    }

    /// Records a built-in rule, as the user's rules for these tools amend it.
    pub fn add_for_tool(&mut self, rule: &Rule, tools: &[&str], subject: &str) {
        let narrow_rule = user_rules::exactly(tools[0], subject);
        self.add_amended(rule, tools, subject, narrow_rule);
    }

    /// Like `add_for_tool`. `narrow` is the allow rule that answering "always" would save.
    pub fn add_amended(&mut self, rule: &Rule, tools: &[&str], subject: &str, narrow: String) {
        self.tighten(tools, subject);
        self.extra_grants.extend(&rule.grants);
        let in_ask_mode = self.table.permissions.mode == Mode::Ask && !rule.read_only;
        let rule = if in_ask_mode && rule.decision == Verdict::Allow {
            RuleId::AskMode.rule()
        } else {
            rule
        };
        let needs_naming = rule.class.is_some_and(Class::needs_naming);
        let allowing = user_rules::matching(&self.table.permissions.allow, tools, subject)
            .find(|allow| !needs_naming || allow.is_specific());
        let mut finding = match allowing {
            Some(allow) if rule.decision == Verdict::Ask => {
                RuleFinding::of_user(Verdict::Allow, &allow, rule.class)
            }
            _ => RuleFinding::of_rule(rule, subject, Some(narrow)),
        };
        if rule.unless == Some(Unless::Contained) && self.table.disk.contained() {
            finding.is_proxied = true;
            if !in_ask_mode {
                finding.verdict = Verdict::Allow;
            }
        }
        self.found.push(finding);
    }

    /// Records that the call asks for the whole network.
    pub fn add_whole_network(&mut self) {
        self.wants_whole_network = true;
        self.add(RuleId::NetworkRequested, "");
    }

    /// Records a host that the proxy does not allow yet. It asks, unless a rule is `allowing` it.
    pub fn add_host(&mut self, host: &str, allowing: Option<&UserRule>) {
        let rule = RuleId::NewHost.rule();
        let narrow = user_rules::exactly(user_rules::NETWORK, host);
        let mut finding = match allowing {
            Some(allow) => RuleFinding::of_user(Verdict::Allow, allow, rule.class),
            None => RuleFinding::of_rule(rule, host, Some(narrow)),
        };
        finding.is_proxied = true;
        self.found.push(finding);
        self.hosts.insert(host.to_owned());
    }

    /// Applies the user's ask and deny rules.
    pub fn tighten(&mut self, tools: &[&str], subject: &str) {
        let permissions = self.table.permissions;
        for (verdict, rules) in [
            (Verdict::Deny, &permissions.deny),
            (Verdict::Ask, &permissions.ask),
        ] {
            if let Some(rule) = user_rules::matching(rules, tools, subject).next() {
                self.found.push(RuleFinding::of_user(verdict, &rule, None));
            }
        }
    }

    /// Sums the findings up in the decision about the whole call.
    pub fn conclude(mut self, reach: Reach) -> Decision {
        if self.table.permissions.mode == Mode::ReadOnly && reach.scope().is_some() {
            self.add(RuleId::ReadOnlyMode, "");
        }
        // The git folder opens unasked only to a command whose every part is known.
        let opens_git =
            |f: &RuleFinding| f.verdict == Verdict::Allow && f.class == Some(Class::Git);
        if self.opaque && self.table.place.in_place() && self.found.iter().any(opens_git) {
            self.add(RuleId::GitBesideUnknown, "");
        }
        // The gate takes what an install leaves among the dependencies for the packages' own.
        let installs = self.found.iter().any(|f| f.class == Some(Class::Install));
        if installs && let Some(path) = self.patched.take() {
            self.add(RuleId::InstallAndPatch, &path);
        }
        let grants = self.grants();
        self.answer_asks_from_settings();
        if self.found.is_empty() {
            self.add(RuleId::ShellBuiltin, "");
        }
        let strictest = self.strictest();
        Decision {
            decision: strictest.verdict,
            rule: strictest.rule.clone(),
            reason: self.explain(strictest),
            grants,
            reach,
            installs,
            hosts: self.hosts.iter().cloned().collect(),
            narrow_rules: self.narrow_rules().into_iter().collect(),
        }
    }

    /// What the sandbox opens for the call, should it run.
    fn grants(&self) -> BTreeSet<Grant> {
        let mut grants: BTreeSet<Grant> = BTreeSet::new();
        for finding in &self.found {
            if let Some(class) = finding.class
                && !finding.is_proxied
            {
                grants.extend(class.grants());
            }
        }
        if !self.opaque {
            grants.extend(self.extra_grants.iter());
        }
        grants
    }

    /// Allows what was approved up front, and denies the other asks if no one can answer them.
    fn answer_asks_from_settings(&mut self) {
        let permissions = self.table.permissions;
        let is_approved = |name: &str| permissions.approve.iter().any(|approved| approved == name);
        let in_general = permissions.yes || is_approved(self.tool);
        for finding in &mut self.found {
            if finding.verdict != Verdict::Ask {
                continue;
            }
            let by_class = finding.class.is_some_and(|class| is_approved(class.into()));
            let by_name = is_approved(&finding.rule) || by_class;
            let needs_naming = finding.class.is_some_and(Class::needs_naming);
            if by_name || (in_general && !needs_naming) {
                finding.verdict = Verdict::Allow;
                finding.reason.push_str("; approved up front");
            } else if permissions.on_ask == OnAsk::Deny {
                finding.verdict = Verdict::Deny;
                finding.reason.push_str("; no one is there to approve it");
            }
        }
    }

    /// Among equal verdicts, the first finding with a class explains the most.
    fn strictest(&self) -> &RuleFinding {
        // `max_by_key` takes the last of equals, so the search runs backwards.
        self.found
            .iter()
            .rev()
            .max_by_key(|finding| (finding.verdict, finding.class.is_some()))
            .expect("there is at least one finding")
    }

    /// An ask lists every reason, as a person has to know everything that they approve.
    fn explain(&self, strictest: &RuleFinding) -> String {
        let mut reasons = vec![strictest.reason.as_str()];
        if strictest.verdict == Verdict::Ask {
            for finding in &self.found {
                let reason = finding.reason.as_str();
                if finding.verdict == Verdict::Ask && !reasons.contains(&reason) {
                    reasons.push(reason);
                }
            }
        }
        reasons.join("; ")
    }

    /// The allow rules that together would lift every ask. Empty if some ask has no such rule.
    fn narrow_rules(&self) -> BTreeSet<String> {
        let mut rules = BTreeSet::new();
        for finding in &self.found {
            if finding.verdict != Verdict::Ask {
                continue;
            }
            let Some(rule) = &finding.narrow_rule else {
                return BTreeSet::new();
            };
            rules.insert(rule.clone());
        }
        rules
    }
}

//! Collects what the rules say about each part of a call. The strictest part wins.

use std::collections::BTreeSet;

use super::Table;
use super::rules::{self, Class, Rule};
use super::user_rules::{self, UserRule};
use crate::domain::{Decision, Grant, Mode, OnAsk, Reach, Verdict};

const SUBJECT_CHARS_MAX: usize = 120;

pub struct Findings<'a> {
    pub table: &'a Table<'a>,
    tool: &'a str,
    found: Vec<Finding>,
    extra_grants: Vec<Grant>,
    /// Some part may change something.
    pub changes: bool,
    /// Some part runs code that the table cannot see into.
    pub opaque: bool,
}

struct Finding {
    verdict: Verdict,
    rule: String,
    reason: String,
    class: Option<Class>,
    narrow_rule: Option<String>,
}

impl<'a> Findings<'a> {
    pub fn new(table: &'a Table<'a>, tool: &'a str) -> Self {
        Self {
            table,
            tool,
            found: Vec::new(),
            extra_grants: Vec::new(),
            changes: false,
            opaque: false,
        }
    }

    /// Records a built-in rule that none of the user's allow rules can lift.
    pub fn add(&mut self, name: &str, subject: &str) {
        self.push(rules::named(name), subject, None);
    }

    /// Records a built-in rule, as the user's rules for these tools amend it.
    pub fn add_for_tool(&mut self, name: &str, tools: &[&str], subject: &str) {
        let narrow_rule = user_rules::exactly(tools[0], subject);
        self.add_amended(rules::named(name), tools, subject, narrow_rule);
    }

    pub fn add_amended(&mut self, rule: &Rule, tools: &[&str], subject: &str, narrow: String) {
        self.tighten(tools, subject);
        self.extra_grants.extend(&rule.grants);
        let in_ask_mode = self.table.permissions.mode == Mode::Ask && !rule.read_only;
        let rule = if in_ask_mode && rule.decision == Verdict::Allow {
            rules::named("ask-mode")
        } else {
            rule
        };
        let by_name = rule.class.is_some_and(Class::needs_naming);
        let allowing = user_rules::matching(&self.table.permissions.allow, tools, subject)
            .find(|allow| !by_name || allow.is_specific());
        match allowing {
            Some(allow) if rule.decision == Verdict::Ask => {
                self.push_users(Verdict::Allow, &allow, rule.class);
            }
            _ => self.push(rule, subject, Some(narrow)),
        }
    }

    /// Applies the user's ask and deny rules.
    pub fn tighten(&mut self, tools: &[&str], subject: &str) {
        let permissions = self.table.permissions;
        for (verdict, rules) in [
            (Verdict::Deny, &permissions.deny),
            (Verdict::Ask, &permissions.ask),
        ] {
            if let Some(rule) = user_rules::matching(rules, tools, subject).next() {
                self.push_users(verdict, &rule, None);
            }
        }
    }

    fn push_users(&mut self, verdict: Verdict, rule: &UserRule, class: Option<Class>) {
        let reason = format!("your settings list it under permissions.{verdict}");
        self.found.push(Finding {
            verdict,
            rule: rule.to_string(),
            reason,
            class,
            narrow_rule: None,
        });
    }

    fn push(&mut self, rule: &Rule, subject: &str, narrow_rule: Option<String>) {
        let subject = &subject[..subject.floor_char_boundary(SUBJECT_CHARS_MAX)];
        self.found.push(Finding {
            verdict: rule.decision,
            rule: rule.name.clone(),
            reason: rule.reason.replace("{}", subject),
            class: rule.class,
            narrow_rule,
        });
    }

    pub fn conclude(mut self, reach: Reach) -> Decision {
        let permissions = self.table.permissions;
        if permissions.mode == Mode::ReadOnly && reach.scope().is_some() {
            self.add("read-only-mode", "");
        }
        // The git folder opens unasked only to a command whose every part is known.
        let opens_git = |f: &Finding| f.verdict == Verdict::Allow && f.class == Some(Class::Git);
        if self.opaque && self.table.place.in_place() && self.found.iter().any(opens_git) {
            self.add("git-beside-unknown", "");
        }
        let mut grants: BTreeSet<Grant> = self
            .found
            .iter()
            .filter_map(|f| f.class)
            .flat_map(Class::grants)
            .copied()
            .collect();
        if !self.opaque {
            grants.extend(self.extra_grants.iter());
        }
        for finding in self.found.iter_mut().filter(|f| f.verdict == Verdict::Ask) {
            let named = |name: &str| permissions.approve.iter().any(|approved| approved == name);
            let by_name = named(&finding.rule) || finding.class.is_some_and(|c| named(c.into()));
            let in_general = permissions.yes || named(self.tool);
            if by_name || in_general && !finding.class.is_some_and(Class::needs_naming) {
                finding.verdict = Verdict::Allow;
                finding.reason.push_str("; approved up front");
            } else if permissions.on_ask == OnAsk::Deny {
                finding.verdict = Verdict::Deny;
                finding.reason.push_str("; no one is there to approve it");
            }
        }
        if self.found.is_empty() {
            self.add("shell-builtin", "");
        }
        let asks = || self.found.iter().filter(|f| f.verdict == Verdict::Ask);
        let narrow_rules: Option<BTreeSet<_>> = asks().map(|f| f.narrow_rule.clone()).collect();
        // Among equals, the first part that needed a grant explains the most.
        let strictest = self
            .found
            .iter()
            .rev()
            .max_by_key(|f| (f.verdict, f.class.is_some()));
        let strictest = strictest.expect("there is at least one finding");
        let mut reasons = vec![strictest.reason.as_str()];
        // A person who approves has to know everything that they approve.
        if strictest.verdict == Verdict::Ask {
            for ask in asks() {
                if !reasons.contains(&ask.reason.as_str()) {
                    reasons.push(&ask.reason);
                }
            }
        }
        Decision {
            decision: strictest.verdict,
            rule: strictest.rule.clone(),
            reason: reasons.join("; "),
            grants,
            reach,
            installs: self.found.iter().any(|f| f.class == Some(Class::Install)),
            narrow_rules: narrow_rules.into_iter().flatten().collect(),
        }
    }
}

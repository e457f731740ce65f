//! The table's entry point: judges each part of a request, and sums the findings up in a decision.

use super::findings::RuleFindings;
use super::request::AccessRequest;
use super::table::Table;
use crate::domain::{Decision, Reach};

impl Table<'_> {
    /// Whether a call of `tool` may run, must be asked about, or is denied.
    pub fn decide(&self, tool: &str, request: &AccessRequest) -> Decision {
        let mut findings = RuleFindings::new(self, tool);
        let reach = match request {
            AccessRequest::Shell {
                command,
                network,
                hosts,
            } => {
                if *network {
                    findings.add_whole_network();
                }
                findings.judge_named_hosts(hosts);
                findings.judge_script(command)
            }
            AccessRequest::Read(path) => {
                findings.judge_tool_read(path);
                Reach::Reads
            }
            AccessRequest::Write(paths) => {
                let written = paths.iter().map(|path| findings.judge_tool_write(path));
                Reach::Files(written.collect())
            }
            AccessRequest::Other {
                rule,
                subject,
                reach,
            } => {
                findings.add_for_tool(rule.rule(), &[tool], subject);
                reach.clone()
            }
        };
        findings.conclude(reach)
    }
}

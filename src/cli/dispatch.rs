//! Leads from each command to the function that carries it out.

use anyhow::Result;

use super::arguments::{Cli, CliCommand};
use super::context::Context;
use super::init::OldFailures;
use super::{
    changes, conversation, demo, doctor, evaluation, init, keys, manual, mcp_servers, permissions,
    schedule, serve, settings, setup, status, trace, work,
};
use crate::domain::ApplyOptions;

pub fn dispatch(context: &Context, cli: Cli) -> Result<u8> {
    let Some(command) = cli.command else {
        return conversation::in_terminal(context, cli.chat);
    };
    match command {
        CliCommand::Run(arguments) => work::run(context, arguments),
        CliCommand::Ask(arguments) => work::ask(context, arguments),
        CliCommand::Resume(arguments) => work::resume(context, arguments),
        CliCommand::Fork(arguments) => work::fork(context, arguments),
        CliCommand::Verify(arguments) => work::verify(context, arguments),
        CliCommand::Approve { id } => work::approve(context, &id),
        CliCommand::Deny { id, note } => work::deny(context, &id, note),
        CliCommand::Cancel { id } => work::cancel(context, &id),
        CliCommand::Status(arguments) => status::run(context, arguments),
        CliCommand::Trace(arguments) => trace::run(context, arguments),
        CliCommand::Diff { id, stat } => changes::diff(context, &id, stat),
        CliCommand::Apply { id, commit, force } => {
            changes::apply(context, &id, ApplyOptions { commit, force })
        }
        CliCommand::Undo { id, partial } => changes::undo(context, &id, partial.into()),
        CliCommand::Discard { id, partial } => changes::discard(context, &id, partial.into()),
        CliCommand::Rollback { id, undo: true, .. } => changes::undo_rollback(context, &id),
        CliCommand::Rollback {
            id, to, partial, ..
        } => changes::rollback(context, &id, to, partial.into()),
        CliCommand::Export { id, file, output } => changes::export(context, &id, file.or(output)),
        CliCommand::Import { file } => changes::import(context, &file),
        CliCommand::Gc => changes::gc(context),
        CliCommand::Demo => demo::run(context),
        CliCommand::Init {
            allow_old_failures: true,
        } => init::run(context, OldFailures::Accept),
        CliCommand::Init { .. } => init::run(context, OldFailures::Offer),
        CliCommand::Trust { revoke } => settings::trust(context, revoke),
        CliCommand::Config => settings::show(context),
        CliCommand::SystemPrompt { options } => settings::system_prompt(context, options),
        CliCommand::Permissions(command) => permissions::run(context, command),
        CliCommand::Mcp(command) => mcp_servers::run(context, command),
        CliCommand::Setup => setup::wizard(context),
        CliCommand::Key(command) => keys::run(context, command),
        CliCommand::Doctor => doctor::run(context),
        CliCommand::Eval(arguments) => evaluation::run(context, arguments),
        CliCommand::Serve(arguments) => serve::run(context, arguments),
        CliCommand::Schedule(command) => schedule::run(context, command),
        CliCommand::Acp { options } => conversation::in_editor(context, options),
        CliCommand::Completions { shell } => manual::completions(shell),
        CliCommand::Man { folder } => manual::pages(folder),
    }
}

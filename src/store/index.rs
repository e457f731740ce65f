//! Finds runs without reading their journals.

use std::path::Path;

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Transaction, params, params_from_iter};

use super::Store;
use crate::domain::{Millis, Phase, Problem, RunId, Summary, first_few};

#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    /// Any, if empty.
    pub statuses: &'a [Phase],
    /// Any but sub-agents, if not given.
    pub kind: Option<&'a str>,
    pub id: Option<&'a RunId>,
    pub dir: Option<&'a Path>,
    pub batch: Option<&'a str>,
    pub due_by: Option<Millis>,
    pub limit: Option<usize>,
    pub oldest_first: bool,
}

/// A run as of its last change between working and resting.
pub struct Row {
    pub id: RunId,
    pub status: Phase,
    /// A [`Summary`] as JSON.
    pub json: String,
}

impl Row {
    pub fn summary(&self) -> Result<Summary> {
        Ok(serde_json::from_str(&self.json)?)
    }
}

pub(super) fn update(transaction: &Transaction, summary: &Summary) -> Result<()> {
    let mut statement = transaction.prepare_cached(
        "INSERT INTO runs (id, kind, batch, dir, status, updated_at, resume_at, tokens, cost_usd, summary)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT (id) DO UPDATE SET dir = ?4, status = ?5, updated_at = ?6, resume_at = ?7, \
         tokens = ?8, cost_usd = ?9, summary = ?10",
    )?;
    statement.execute(params![
        summary.run_id.as_str(),
        summary.kind,
        summary.batch,
        summary.dir.to_string_lossy(),
        summary.status.to_string(),
        summary.updated_at.as_millisecond(),
        summary.resume_at.map(|at| at.as_millisecond()),
        summary.usage.total() as i64,
        summary.cost_usd,
        serde_json::to_string(summary)?,
    ])?;
    Ok(())
}

impl Store {
    pub fn row(&self, id: &RunId) -> Result<Option<Row>> {
        Ok(self
            .list(&Filter {
                id: Some(id),
                ..Filter::default()
            })?
            .pop())
    }

    pub fn list(&self, filter: &Filter) -> Result<Vec<Row>> {
        let statuses = filter
            .statuses
            .iter()
            .map(|status| format!("'{status}'"))
            .collect::<Vec<_>>()
            .join(", ");
        let text = |text: &str| Value::from(text.to_owned());
        let conditions = [
            Some(filter.kind.map_or(("kind != ?", text("child")), |kind| {
                ("kind = ?", text(kind))
            })),
            filter
                .dir
                .map(|dir| ("dir = ?", text(&dir.to_string_lossy()))),
            filter.id.map(|id| ("id = ?", text(id.as_str()))),
            filter.batch.map(|batch| ("batch = ?", text(batch))),
            filter.due_by.map(|now| ("resume_at <= ?", now.into())),
        ];
        let (conditions, values): (Vec<_>, Vec<_>) = conditions.into_iter().flatten().unzip();
        let query = format!(
            "SELECT id, status, summary FROM runs WHERE {} {} ORDER BY {} LIMIT {}",
            conditions.join(" AND "),
            if statuses.is_empty() {
                String::new()
            } else {
                format!("AND status IN ({statuses})")
            },
            if filter.oldest_first {
                "key"
            } else {
                "updated_at DESC, key DESC"
            },
            filter.limit.map_or(-1, |limit| limit as i64),
        );
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached(&query)?;
        let rows = query.query_and_then(params_from_iter(values), |row| {
            let id = RunId::try_from(row.get::<_, String>(0)?).map_err(anyhow::Error::msg)?;
            Ok(Row {
                id,
                status: row.get_ref(1)?.as_str()?.parse()?,
                json: row.get(2)?,
            })
        })?;
        rows.collect()
    }

    /// The run that a unique prefix names.
    pub fn find(&self, prefix: &str) -> Result<RunId> {
        let prefix = prefix.trim().trim_start_matches("codeagent/");
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached(
            "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 6",
        )?;
        let mut found: Vec<String> = query
            .query_map([prefix], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        if found.is_empty() || prefix.is_empty() {
            return Err(Problem::usage(
                format!("there is no run `{prefix}`"),
                "`codeagent status` lists the runs",
            ));
        }
        if found.len() > 1 && found[0] != prefix {
            return Err(Problem::usage(
                format!("`{prefix}` fits several runs: {}", first_few(&found, 5)),
                "give more of the id",
            ));
        }
        RunId::try_from(found.swap_remove(0)).map_err(anyhow::Error::msg)
    }

    /// The tokens and dollars that the other runs of a batch have spent.
    pub fn batch_spent(&self, batch: &str, without: &RunId) -> Result<(u64, f64)> {
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached(
            "SELECT total(tokens), total(cost_usd) FROM runs WHERE batch = ? AND id != ?",
        )?;
        let totals = |row: &rusqlite::Row| Ok((row.get::<_, f64>(0)? as u64, row.get(1)?));
        Ok(query.query_row([batch, without.as_str()], totals)?)
    }
}

//! Finds runs without reading their journals.

use std::path::Path;

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Transaction, params, params_from_iter};

use super::Store;
use crate::domain::{Millis, Phase, Problem, RunCategory, RunId, Summary, first_few};

/// SQLite's value for a `LIMIT` that sets none.
const NO_LIMIT: i64 = -1;

/// Which runs to list. A run has to meet every condition that is given.
#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    /// Any, if empty.
    pub statuses: &'a [Phase],
    /// Any but sub-agents, if not given.
    pub kind: Option<RunCategory>,
    pub id: Option<&'a RunId>,
    pub dir: Option<&'a Path>,
    pub batch: Option<&'a str>,
    /// Only runs that are to be resumed at or before this time.
    pub due_by: Option<Millis>,
    pub limit: Option<usize>,
    /// In the order of creation. Otherwise the run that changed last comes first.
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

/// Adds the run's row, or brings it up to date.
pub(super) fn update(transaction: &Transaction, summary: &Summary) -> Result<()> {
    let mut statement = transaction.prepare_cached(
        "INSERT INTO runs (id, kind, batch, dir, status, updated_at, resume_at, \
         tokens, cost_usd, summary)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT (id) DO UPDATE SET dir = ?4, status = ?5, updated_at = ?6, resume_at = ?7, \
         tokens = ?8, cost_usd = ?9, summary = ?10",
    )?;
    statement.execute(params![
        summary.run_id.as_str(),
        summary.kind.to_string(),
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

pub(super) fn parse_run_id(text: String) -> Result<RunId> {
    RunId::try_from(text).map_err(anyhow::Error::msg)
}

impl Filter<'_> {
    /// The query, and the values for its placeholders.
    fn to_sql(&self) -> (String, Vec<Value>) {
        let text = |text: &str| Value::from(text.to_owned());
        let mut conditions = Vec::new();
        match self.kind {
            Some(kind) => conditions.push(("kind = ?", text(&kind.to_string()))),
            None => conditions.push(("kind != ?", text(&RunCategory::Child.to_string()))),
        }
        if let Some(dir) = self.dir {
            conditions.push(("dir = ?", text(&dir.to_string_lossy())));
        }
        if let Some(id) = self.id {
            conditions.push(("id = ?", text(id.as_str())));
        }
        if let Some(batch) = self.batch {
            conditions.push(("batch = ?", text(batch)));
        }
        if let Some(now) = self.due_by {
            conditions.push(("resume_at <= ?", Value::from(now)));
        }
        let (conditions, values): (Vec<&str>, Vec<Value>) = conditions.into_iter().unzip();
        let mut conditions = conditions.join(" AND ");
        if !self.statuses.is_empty() {
            let quoted: Vec<String> = self
                .statuses
                .iter()
                .map(|status| format!("'{status}'"))
                .collect();
            conditions.push_str(&format!(" AND status IN ({})", quoted.join(", ")));
        }
        let order = if self.oldest_first {
            "key"
        } else {
            "updated_at DESC, key DESC"
        };
        let limit = match self.limit {
            Some(limit) => limit as i64,
            None => NO_LIMIT,
        };
        let query = format!(
            "SELECT id, status, summary FROM runs WHERE {conditions} ORDER BY {order} LIMIT {limit}"
        );
        (query, values)
    }
}

impl Store {
    /// `None` if there is no such run, or if it is a sub-agent.
    pub fn row(&self, id: &RunId) -> Result<Option<Row>> {
        let filter = Filter {
            id: Some(id),
            ..Filter::default()
        };
        Ok(self.list(&filter)?.pop())
    }

    pub fn list(&self, filter: &Filter) -> Result<Vec<Row>> {
        let (query, values) = filter.to_sql();
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached(&query)?;
        let rows = query.query_and_then(params_from_iter(values), |row| {
            let id = parse_run_id(row.get(0)?)?;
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
        parse_run_id(found.swap_remove(0))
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

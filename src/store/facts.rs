//! Small documents that runs share.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::domain::Millis;

/// The kinds of fact. Within its topic, a fact has a name of its own.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Topic {
    /// What is known of a provider's rate limits.
    Pace,
    CheckRun,
    CheckDuration,
    KnownFailures,
    Schedule,
    Evaluation,
    /// Runs that the server has been asked to take up.
    Wanted,
}

fn read<T: DeserializeOwned>(
    connection: &Connection,
    topic: Topic,
    name: &str,
) -> Result<Option<T>> {
    let mut query =
        connection.prepare_cached("SELECT body FROM facts WHERE topic = ? AND name = ?")?;
    let body: Option<String> = query
        .query_row([topic.into(), name], |row| row.get(0))
        .optional()?;
    match body {
        Some(body) => Ok(Some(serde_json::from_str(&body)?)),
        None => Ok(None),
    }
}

impl Store {
    pub fn fact<T: DeserializeOwned>(&self, topic: Topic, name: &str) -> Result<Option<T>> {
        read(&self.connection.borrow(), topic, name)
    }

    /// All facts of a topic, in the order of their names.
    pub fn facts<T: DeserializeOwned>(&self, topic: Topic) -> Result<Vec<T>> {
        let connection = self.connection.borrow();
        let mut query =
            connection.prepare_cached("SELECT body FROM facts WHERE topic = ? ORDER BY name")?;
        query
            .query_and_then([<&str>::from(topic)], |row| {
                Ok(serde_json::from_slice(row.get_ref(0)?.as_bytes()?)?)
            })?
            .collect()
    }

    /// Reads and writes in one transaction. Leaving `None` in the slot removes the fact.
    pub fn change_fact<T: Serialize + DeserializeOwned, R>(
        &self,
        topic: Topic,
        name: &str,
        change: impl FnOnce(&mut Option<T>) -> R,
    ) -> Result<R> {
        self.write(|transaction| {
            let mut slot = read(transaction, topic, name)?;
            let result = change(&mut slot);
            let topic = <&str>::from(topic);
            let now = jiff::Timestamp::now().as_millisecond();
            match slot {
                Some(value) => transaction.execute(
                    "REPLACE INTO facts VALUES (?, ?, ?, ?)",
                    params![topic, name, now, serde_json::to_string(&value)?],
                )?,
                None => transaction.execute(
                    "DELETE FROM facts WHERE topic = ? AND name = ?",
                    [topic, name],
                )?,
            };
            Ok(result)
        })
    }

    pub fn set_fact<T: Serialize + DeserializeOwned>(
        &self,
        topic: Topic,
        name: &str,
        value: T,
    ) -> Result<()> {
        self.change_fact(topic, name, |slot| *slot = Some(value))
    }

    /// Removes the facts of a topic that were last written before this time.
    pub fn forget_facts(&self, topic: Topic, before: Millis) -> Result<()> {
        let topic: &str = topic.into();
        self.write(|transaction| {
            transaction.execute(
                "DELETE FROM facts WHERE topic = ? AND updated_at < ?",
                params![topic, before],
            )?;
            Ok(())
        })
    }
}

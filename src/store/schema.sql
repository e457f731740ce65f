-- `events` is the truth. `runs` is an index of it, written in the same transaction.
CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    batch TEXT,
    dir TEXT NOT NULL,
    status TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    resume_at INTEGER,
    tokens INTEGER NOT NULL,
    cost_usd REAL,
    summary TEXT NOT NULL
);
CREATE INDEX runs_by_status ON runs (status, updated_at);
CREATE INDEX runs_by_time ON runs (updated_at);
CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL;

CREATE TABLE events (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;

-- Events for a run that another process drives. That process moves them into the journal.
CREATE TABLE inbox (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    body TEXT NOT NULL
);

-- What runs share: rate limits, results of checks, schedules.
CREATE TABLE facts (
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (topic, name)
);

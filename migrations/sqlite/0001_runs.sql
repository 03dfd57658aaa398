-- Times are milliseconds since 1970. Ids of runs and workers are UUIDs.

CREATE TABLE conversations (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    title      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    messages   INTEGER NOT NULL, -- how many; the next one's index
    turns      INTEGER NOT NULL, -- how many runs have arrived
    active_run BLOB,             -- the one run that may add messages
    UNIQUE (owner, name)
);
CREATE INDEX conversations_by_age ON conversations (owner, updated_at, id);

CREATE TABLE messages (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    idx          INTEGER NOT NULL,
    role         TEXT NOT NULL,
    content      TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    run          BLOB,
    partial      INTEGER NOT NULL,
    PRIMARY KEY (conversation, idx)
);

CREATE TABLE runs (
    id              BLOB PRIMARY KEY,
    conversation    INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn            INTEGER NOT NULL,
    owner           TEXT NOT NULL,
    status          TEXT NOT NULL,              -- a run's status, or 'ready': waiting to be claimed
    worker          BLOB,                       -- who drives it, or who alone may claim it
    epoch           INTEGER NOT NULL,           -- raised whenever it changes hands
    mail            INTEGER NOT NULL DEFAULT 0, -- raised whenever its driver should read the inbox
    takeovers       INTEGER NOT NULL DEFAULT 0, -- from dead workers, since the log last grew
    taken_at_seq    INTEGER,
    draft           TEXT,                       -- the answer so far, while another process is watching
    idempotency_key TEXT,
    fingerprint     TEXT
) WITHOUT ROWID;
CREATE INDEX runs_by_conversation ON runs (conversation, turn);
CREATE INDEX runs_by_owner ON runs (owner, id);
CREATE INDEX runs_not_completed ON runs (status, owner, id) WHERE status <> 'completed';
CREATE INDEX runs_with_mail ON runs (worker) WHERE status = 'running' AND mail > 0;
CREATE UNIQUE INDEX runs_by_key ON runs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- One row holds the events that were appended together, as a JSON array; `seq` numbers the first.
CREATE TABLE events (
    run    BLOB NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    INTEGER NOT NULL,
    format INTEGER NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

-- The key lets only the first decision on a call in.
CREATE TABLE inbox (
    run     BLOB NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (run, subject)
) WITHOUT ROWID;

CREATE TABLE artifacts (
    run        BLOB NOT NULL REFERENCES runs ON DELETE CASCADE,
    id         BLOB NOT NULL,
    media_type TEXT NOT NULL,
    bytes      BLOB NOT NULL,
    PRIMARY KEY (run, id)
);

CREATE TABLE workers (
    id         BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value BLOB NOT NULL
) WITHOUT ROWID;

-- Times are milliseconds since 1970.

CREATE TABLE conversations (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    title      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    messages   BIGINT NOT NULL,  -- how many; the next one's index
    turns      BIGINT NOT NULL,  -- how many runs have arrived
    active_run UUID,             -- the one run that may add messages
    UNIQUE (owner, name)
);
CREATE INDEX conversations_by_age ON conversations (owner, updated_at, id);

CREATE TABLE messages (
    conversation BIGINT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    idx          BIGINT NOT NULL,
    role         TEXT NOT NULL,
    content      TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    run          UUID,
    partial      BIGINT NOT NULL,
    PRIMARY KEY (conversation, idx)
);

CREATE TABLE runs (
    id              UUID PRIMARY KEY,
    conversation    BIGINT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn            BIGINT NOT NULL,
    owner           TEXT NOT NULL,
    status          TEXT NOT NULL,              -- a run's status, or 'ready': waiting to be claimed
    worker          UUID,                       -- who drives it, or who alone may claim it
    epoch           BIGINT NOT NULL,            -- raised whenever it changes hands
    mail            BIGINT NOT NULL DEFAULT 0,  -- raised whenever its driver should read the inbox
    takeovers       BIGINT NOT NULL DEFAULT 0,  -- from dead workers, since the log last grew
    taken_at_seq    BIGINT,
    draft           TEXT,                       -- the answer so far, while another process is watching
    idempotency_key TEXT,
    fingerprint     TEXT
);
CREATE INDEX runs_by_conversation ON runs (conversation, turn);
CREATE INDEX runs_by_owner ON runs (owner, id);
CREATE INDEX runs_not_completed ON runs (status, owner, id) WHERE status <> 'completed';
CREATE INDEX runs_with_mail ON runs (worker) WHERE status = 'running' AND mail > 0;
CREATE UNIQUE INDEX runs_by_key ON runs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- One row holds the events that were appended together, as a JSON array; `seq` numbers the first.
CREATE TABLE events (
    run    UUID NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    BIGINT NOT NULL,
    format BIGINT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

-- The key lets only the first decision on a call in.
CREATE TABLE inbox (
    run     UUID NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (run, subject)
);

CREATE TABLE artifacts (
    run        UUID NOT NULL REFERENCES runs ON DELETE CASCADE,
    id         UUID NOT NULL,
    media_type TEXT NOT NULL,
    bytes      BYTEA NOT NULL,
    PRIMARY KEY (run, id)
);

CREATE TABLE workers (
    id         UUID PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value BYTEA NOT NULL
);

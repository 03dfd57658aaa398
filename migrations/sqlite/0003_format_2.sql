-- As JSON, for a message that has a file among its parts. `content` then holds its text.
ALTER TABLE messages ADD COLUMN parts TEXT;

CREATE TABLE files (
    id           BLOB PRIMARY KEY,
    owner        TEXT NOT NULL,
    conversation INTEGER REFERENCES conversations ON DELETE CASCADE,
    run          BLOB, -- the run whose tool made it
    name         TEXT NOT NULL,
    media_type   TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    bytes        BLOB NOT NULL
);
CREATE INDEX files_by_conversation ON files (conversation);

-- The name is the one that `FileRef::picture` gives.
INSERT INTO files (id, owner, conversation, run, name, media_type, created_at, bytes)
SELECT a.id, r.owner, r.conversation, r.id,
       'picture-' || lower(substr(hex(a.id), 25)) || '.' || substr(a.media_type, instr(a.media_type, '/') + 1),
       a.media_type, c.updated_at, a.bytes
FROM artifacts a JOIN runs r ON r.id = a.run JOIN conversations c ON c.id = r.conversation;
DROP TABLE artifacts;

CREATE TABLE jobs (
    key          TEXT PRIMARY KEY,
    owner        TEXT NOT NULL,
    conversation INTEGER REFERENCES conversations ON DELETE CASCADE,
    body         TEXT NOT NULL,
    due_at       INTEGER NOT NULL,           -- by the database's clock
    requests     INTEGER NOT NULL DEFAULT 1, -- raised whenever it is asked for again
    requested_by BLOB,                       -- the worker whose run asked last
    attempts     INTEGER NOT NULL DEFAULT 0,
    worker       BLOB                        -- who runs it, for as long as its lease lasts
) WITHOUT ROWID;
CREATE INDEX jobs_by_due_time ON jobs (due_at);
CREATE INDEX jobs_by_conversation ON jobs (conversation);

-- A summary is a job, and whoever has claimed that is the summarizer.
ALTER TABLE memories DROP COLUMN worker;

-- A decision is one kind of resolution. Quotes inside its reason are escaped, so only keys can match.
UPDATE inbox SET body = replace(
    replace(body, '{"decision":{"call_id":', '{"resolve":{"call_id":'), ',"decision":{', ',"resolution":{"decision":{'
) || '}'
WHERE subject LIKE 'decision %';

-- Every lease has lapsed by now. An older process that was only paused does not know `format`, and so gets no new one.
DROP TABLE workers;
CREATE TABLE workers (
    id         BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    format     INTEGER NOT NULL -- of the events that it writes
) WITHOUT ROWID;

-- Nor does it know these names, so it can no longer accept, drive or wake a run.
ALTER TABLE events RENAME COLUMN format TO event_format;
ALTER TABLE runs RENAME COLUMN mail TO wakes;

ALTER TABLE runs ADD COLUMN agent TEXT NOT NULL DEFAULT 'default';
UPDATE runs SET agent = named.agent
FROM (
    SELECT run, CASE WHEN json_valid(body) THEN body ->> '$[0].run_started.request.agent' END AS agent
    FROM events WHERE seq = 0 AND body LIKE '%,"agent":"%'
) named
WHERE named.run = runs.id AND named.agent IS NOT NULL;
CREATE INDEX runs_by_agent ON runs (agent, id);
CREATE INDEX runs_unsuccessful ON runs (status, id, agent) WHERE status IN ('failed', 'cancelled');

-- Raised to make a process read its settings again.
ALTER TABLE workers ADD COLUMN reloads INTEGER NOT NULL DEFAULT 0;

-- The requests to providers that ended before these events, as JSON. They name their long parts by digest.
ALTER TABLE events ADD COLUMN model_calls TEXT;

-- The messages and reply formats that a conversation's runs have sent to providers, each once.
CREATE TABLE prompt_blocks (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    digest       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (conversation, digest)
);

-- Tools as providers were told of them. They come from the settings, so all conversations share them.
CREATE TABLE tool_declarations (
    digest TEXT PRIMARY KEY,
    body   TEXT NOT NULL
);

-- Daily totals of model usage. Each request is added to three rows: its owner's, its agent's and its model's.
CREATE TABLE ledger (
    dimension     TEXT NOT NULL,
    name          TEXT NOT NULL,
    day           INTEGER NOT NULL, -- since 1970, in UTC
    writer        INTEGER NOT NULL, -- on Postgres each process has rows of its own, so none waits for another
    batch         INTEGER NOT NULL, -- the writer's latest, so that a repeated one is not added twice
    runs          INTEGER NOT NULL,
    model_calls   INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    cost_nano_usd INTEGER,
    PRIMARY KEY (dimension, name, day, writer)
) WITHOUT ROWID;

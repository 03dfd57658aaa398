ALTER TABLE runs ADD COLUMN agent TEXT NOT NULL DEFAULT 'default';
-- Quotes inside a string are escaped, so only a key can match. An `output_schema` may have a key of that name too.
UPDATE runs SET agent = named.agent
FROM (
    SELECT run, CAST(substring(split_part(body, '"output_schema":', 1) FROM ',"agent":("(?:[^"\\]|\\.)*")') AS JSON) #>> '{}' AS agent
    FROM events WHERE seq = 0 AND body LIKE '%,"agent":"%'
) named
WHERE named.run = runs.id AND named.agent IS NOT NULL;
CREATE INDEX runs_by_agent ON runs (agent, id);
CREATE INDEX runs_unsuccessful ON runs (status, id, agent) WHERE status IN ('failed', 'cancelled');

-- Raised to make a process read its settings again.
ALTER TABLE workers ADD COLUMN reloads BIGINT NOT NULL DEFAULT 0;

-- The requests to providers that ended before these events, as JSON. They name their long parts by digest.
ALTER TABLE events ADD COLUMN model_calls TEXT;

-- The messages and reply formats that a conversation's runs have sent to providers, each once.
CREATE TABLE prompt_blocks (
    conversation BIGINT NOT NULL REFERENCES conversations ON DELETE CASCADE,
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
    day           BIGINT NOT NULL, -- since 1970, in UTC
    writer        BIGINT NOT NULL, -- on Postgres each process has rows of its own, so none waits for another
    batch         BIGINT NOT NULL, -- the writer's latest, so that a repeated one is not added twice
    runs          BIGINT NOT NULL,
    model_calls   BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    cost_nano_usd BIGINT,
    PRIMARY KEY (dimension, name, day, writer)
);

-- What the conversation's finished runs and its summaries have used.
ALTER TABLE conversations
    ADD COLUMN model_calls   BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN input_tokens  BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN output_tokens BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN cached_tokens BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN cost_nano_usd BIGINT;

-- On a run's last message: what its tools returned, as JSON.
ALTER TABLE messages ADD COLUMN findings TEXT;

CREATE TABLE memories (
    conversation BIGINT PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    notes        TEXT NOT NULL DEFAULT '{}', -- the summary, facts and open tasks, as JSON
    messages     BIGINT NOT NULL DEFAULT 0,  -- how many they cover
    bytes        BIGINT NOT NULL DEFAULT 0,  -- how much of the next one they cover
    worker       UUID                        -- who is summarizing, for as long as its lease lasts
);

CREATE TABLE search_indexes (
    conversation BIGINT PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    salt         BYTEA NOT NULL,  -- terms are hashed with it, so they say nothing once it is erased
    messages     BIGINT NOT NULL, -- how many are indexed
    passages     BIGINT NOT NULL
);

-- Messages in slices of about a paragraph, numbered through the conversation.
CREATE TABLE passages (
    conversation BIGINT NOT NULL REFERENCES search_indexes ON DELETE CASCADE,
    number       BIGINT NOT NULL,
    idx          BIGINT NOT NULL,
    start        BIGINT NOT NULL, -- in characters
    chars        BIGINT NOT NULL,
    terms        TSVECTOR NOT NULL,
    PRIMARY KEY (conversation, number)
);
-- With fastupdate, every search would read the pending entries of all conversations.
CREATE INDEX passages_by_term ON passages USING gin (terms) WITH (fastupdate = off);

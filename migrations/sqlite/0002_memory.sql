-- What the conversation's finished runs and its summaries have used.
ALTER TABLE conversations ADD COLUMN model_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN input_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN output_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN cost_nano_usd INTEGER;

-- On a run's last message: what its tools returned, as JSON.
ALTER TABLE messages ADD COLUMN findings TEXT;

CREATE TABLE memories (
    conversation INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    notes        TEXT NOT NULL DEFAULT '{}', -- the summary, facts and open tasks, as JSON
    messages     INTEGER NOT NULL DEFAULT 0, -- how many they cover
    bytes        INTEGER NOT NULL DEFAULT 0, -- how much of the next one they cover
    worker       BLOB                        -- who is summarizing, for as long as its lease lasts
);

CREATE TABLE search_indexes (
    conversation INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    salt         BLOB NOT NULL,    -- terms are hashed with it, so they say nothing once it is erased
    messages     INTEGER NOT NULL, -- how many are indexed
    passages     INTEGER NOT NULL
);

-- Messages in slices of about a paragraph, numbered through the conversation.
CREATE TABLE passages (
    conversation INTEGER NOT NULL REFERENCES search_indexes ON DELETE CASCADE,
    number       INTEGER NOT NULL,
    idx          INTEGER NOT NULL,
    start        INTEGER NOT NULL, -- in characters
    chars        INTEGER NOT NULL,
    PRIMARY KEY (conversation, number)
) WITHOUT ROWID;

-- The rowid is conversation * 2^28 + number.
CREATE VIRTUAL TABLE passage_terms USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii
);

CREATE TRIGGER erase_passage_terms AFTER DELETE ON search_indexes BEGIN
    DELETE FROM passage_terms WHERE rowid >= old.conversation << 28 AND rowid < (old.conversation + 1) << 28;
END;

-- Documents belong to the service, and facts to an owner.

CREATE TABLE collections (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE,
    passages   INTEGER NOT NULL DEFAULT 0, -- how many there are
    removals   INTEGER NOT NULL DEFAULT 0, -- how many have been removed
    embeddings INTEGER NOT NULL DEFAULT 0  -- how many vectors have been stored; the latest one's number
);

CREATE TABLE documents (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    collection  INTEGER NOT NULL REFERENCES collections,
    source      TEXT NOT NULL,
    from_folder INTEGER NOT NULL,
    digest      TEXT NOT NULL, -- of the file; empty while the document is being removed
    error       TEXT,          -- why the file, or a part of it, cannot be read
    media_type  TEXT NOT NULL,
    bytes       BLOB,          -- the file, until it has been read
    UNIQUE (collection, source)
);
CREATE INDEX documents_unread ON documents (collection, id) WHERE bytes IS NOT NULL;

CREATE TABLE document_passages (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    document   INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    digest     INTEGER NOT NULL, -- of the columns below, so that a passage which has not changed is kept
    page       INTEGER,
    heading    TEXT NOT NULL,
    text       TEXT NOT NULL,
    UNIQUE (document, digest)
);
CREATE INDEX document_passages_by_collection ON document_passages (collection, id, document);

-- The rowid is the passage's id.
CREATE VIRTUAL TABLE document_terms USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii
);
CREATE TRIGGER erase_document_terms AFTER DELETE ON document_passages BEGIN
    DELETE FROM document_terms WHERE rowid = old.id;
END;

CREATE TABLE document_vectors (
    passage    INTEGER NOT NULL REFERENCES document_passages ON DELETE CASCADE,
    model      TEXT NOT NULL,
    collection INTEGER NOT NULL,
    number     INTEGER NOT NULL, -- rises in the order of commits, so that a process can load only what is new
    vector     BLOB NOT NULL,
    PRIMARY KEY (passage, model)
);
CREATE INDEX document_vectors_in_order ON document_vectors (collection, model, number);

CREATE TABLE facts (
    owner        TEXT NOT NULL,
    id           TEXT NOT NULL,
    conversation INTEGER REFERENCES conversations ON DELETE CASCADE, -- the one that it came from, if any
    fact         TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    model        TEXT, -- of the vector
    vector       BLOB,
    PRIMARY KEY (owner, id)
);
CREATE INDEX facts_by_conversation ON facts (conversation);

-- Digests of answers that were written with no outside text in the prompt, for clients that send them back as history.
CREATE TABLE trusted_answers (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    digest       TEXT NOT NULL, -- of the owner and the text
    PRIMARY KEY (conversation, digest)
);
CREATE INDEX trusted_answers_by_digest ON trusted_answers (digest);

-- Documents belong to the service, and facts to an owner.

CREATE TABLE collections (
    id         BIGINT PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name       TEXT NOT NULL UNIQUE,
    passages   BIGINT NOT NULL DEFAULT 0, -- how many there are
    removals   BIGINT NOT NULL DEFAULT 0, -- how many have been removed
    embeddings BIGINT NOT NULL DEFAULT 0  -- how many vectors have been stored; the latest one's number
);

CREATE TABLE documents (
    id          BIGINT PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    collection  BIGINT NOT NULL REFERENCES collections,
    source      TEXT NOT NULL,
    from_folder BIGINT NOT NULL,
    digest      TEXT NOT NULL, -- of the file; empty while the document is being removed
    error       TEXT,          -- why the file, or a part of it, cannot be read
    media_type  TEXT NOT NULL,
    bytes       BYTEA,         -- the file, until it has been read
    UNIQUE (collection, source)
);
CREATE INDEX documents_unread ON documents (collection, id) WHERE bytes IS NOT NULL;

CREATE TABLE document_passages (
    id         BIGINT PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    collection BIGINT NOT NULL,
    document   BIGINT NOT NULL REFERENCES documents ON DELETE CASCADE,
    digest     BIGINT NOT NULL, -- of the columns below, so that a passage which has not changed is kept
    page       BIGINT,
    heading    TEXT NOT NULL,
    text       TEXT NOT NULL,
    UNIQUE (document, digest)
);
CREATE INDEX document_passages_by_collection ON document_passages (collection, id, document);

CREATE TABLE document_terms (
    rowid BIGINT PRIMARY KEY REFERENCES document_passages ON DELETE CASCADE,
    terms TSVECTOR NOT NULL
);
-- Every search reads the list of pending entries, so it is kept short.
CREATE INDEX document_terms_by_term ON document_terms USING gin (terms) WITH (gin_pending_list_limit = 512);

CREATE TABLE document_vectors (
    passage    BIGINT NOT NULL REFERENCES document_passages ON DELETE CASCADE,
    model      TEXT NOT NULL,
    collection BIGINT NOT NULL,
    number     BIGINT NOT NULL, -- rises in the order of commits, so that a process can load only what is new
    vector     BYTEA NOT NULL,
    PRIMARY KEY (passage, model)
);
CREATE INDEX document_vectors_in_order ON document_vectors (collection, model, number);

CREATE TABLE facts (
    owner        TEXT NOT NULL,
    id           TEXT NOT NULL,
    conversation BIGINT REFERENCES conversations ON DELETE CASCADE, -- the one that it came from, if any
    fact         TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    model        TEXT, -- of the vector
    vector       BYTEA,
    PRIMARY KEY (owner, id)
);
CREATE INDEX facts_by_conversation ON facts (conversation);

-- Digests of answers that were written with no outside text in the prompt, for clients that send them back as history.
CREATE TABLE trusted_answers (
    conversation BIGINT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    digest       TEXT NOT NULL, -- of the owner and the text
    PRIMARY KEY (conversation, digest)
);
CREATE INDEX trusted_answers_by_digest ON trusted_answers (digest);

ALTER TABLE files RENAME TO whole_files;
ALTER INDEX files_pkey RENAME TO whole_files_pkey;

CREATE TABLE files (
    id         UUID PRIMARY KEY,
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    media_type TEXT NOT NULL,
    bytes      BIGINT NOT NULL,            -- how many
    created_at BIGINT NOT NULL,
    uses       BIGINT NOT NULL DEFAULT 0,  -- its rows in conversation_files
    expires_at BIGINT NOT NULL DEFAULT 0,  -- counts only without uses; 0 then means that it is erased
    is_upload  BIGINT NOT NULL DEFAULT 0,  -- whether it is whole, and listed even without uses
    digest     TEXT                        -- of a whole attachment, which is stored once however often it is sent
);
CREATE INDEX files_by_owner ON files (owner, id);
CREATE INDEX files_by_digest ON files (digest) WHERE digest IS NOT NULL;
CREATE INDEX files_unused ON files (expires_at) WHERE uses = 0;

CREATE TABLE file_pieces (
    file  UUID NOT NULL REFERENCES files ON DELETE CASCADE,
    start BIGINT NOT NULL, -- the place of its first byte in the file
    data  BYTEA NOT NULL,
    PRIMARY KEY (file, start)
);

-- Of the rows with one name, the last by turn and then by id is the conversation's file of that name.
CREATE TABLE conversation_files (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation BIGINT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn         BIGINT NOT NULL, -- 0 for a file in the history that a client sent
    file         UUID NOT NULL REFERENCES files ON DELETE CASCADE,
    name         TEXT NOT NULL,
    run          UUID, -- the run whose tool made it
    UNIQUE (conversation, turn, file, name)
);
CREATE INDEX conversation_files_by_file ON conversation_files (file);

-- A file is erased with the last conversation that has it. Its pieces are then deleted a few at a time.
CREATE FUNCTION count_file_use() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE files SET uses = uses + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END, expires_at = 0
    WHERE id = coalesce(new.file, old.file);
    RETURN NULL;
END $$;
CREATE TRIGGER count_file_use AFTER INSERT OR DELETE ON conversation_files
FOR EACH ROW EXECUTE FUNCTION count_file_use();

INSERT INTO files (id, owner, name, media_type, bytes, created_at)
SELECT id, owner, name, media_type, length(bytes), created_at FROM whole_files;
INSERT INTO file_pieces (file, start, data) SELECT id, 0, bytes FROM whole_files;
INSERT INTO conversation_files (conversation, turn, file, name, run)
SELECT r.conversation, r.turn, f.id, f.name, r.id FROM whole_files f JOIN runs r ON r.id = f.run ORDER BY f.id;
DROP TABLE whole_files;

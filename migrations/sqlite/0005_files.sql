ALTER TABLE files RENAME TO whole_files;

CREATE TABLE files (
    id         BLOB PRIMARY KEY,
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    media_type TEXT NOT NULL,
    bytes      INTEGER NOT NULL,           -- how many
    created_at INTEGER NOT NULL,
    uses       INTEGER NOT NULL DEFAULT 0, -- its rows in conversation_files
    expires_at INTEGER NOT NULL DEFAULT 0, -- counts only without uses; 0 then means that it is erased
    is_upload  INTEGER NOT NULL DEFAULT 0, -- whether it is whole, and listed even without uses
    digest     TEXT                        -- of a whole attachment, which is stored once however often it is sent
);
CREATE INDEX files_by_owner ON files (owner, id);
CREATE INDEX files_by_digest ON files (digest) WHERE digest IS NOT NULL;
CREATE INDEX files_unused ON files (expires_at) WHERE uses = 0;

CREATE TABLE file_pieces (
    file  BLOB NOT NULL REFERENCES files ON DELETE CASCADE,
    start INTEGER NOT NULL, -- the place of its first byte in the file
    data  BLOB NOT NULL,
    PRIMARY KEY (file, start)
);

-- Of the rows with one name, the last by turn and then by id is the conversation's file of that name.
CREATE TABLE conversation_files (
    id           INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn         INTEGER NOT NULL, -- 0 for a file in the history that a client sent
    file         BLOB NOT NULL REFERENCES files ON DELETE CASCADE,
    name         TEXT NOT NULL,
    run          BLOB, -- the run whose tool made it
    UNIQUE (conversation, turn, file, name)
);
CREATE INDEX conversation_files_by_file ON conversation_files (file);

-- A file is erased with the last conversation that has it. Its pieces are then deleted a few at a time.
CREATE TRIGGER add_file_use AFTER INSERT ON conversation_files BEGIN
    UPDATE files SET uses = uses + 1, expires_at = 0 WHERE id = new.file;
END;
CREATE TRIGGER remove_file_use AFTER DELETE ON conversation_files BEGIN
    UPDATE files SET uses = uses - 1, expires_at = 0 WHERE id = old.file;
END;

INSERT INTO files (id, owner, name, media_type, bytes, created_at)
SELECT id, owner, name, media_type, length(bytes), created_at FROM whole_files;
INSERT INTO file_pieces (file, start, data) SELECT id, 0, bytes FROM whole_files;
INSERT INTO conversation_files (conversation, turn, file, name, run)
SELECT r.conversation, r.turn, f.id, f.name, r.id FROM whole_files f JOIN runs r ON r.id = f.run ORDER BY f.id;
DROP TABLE whole_files;

CREATE TABLE file_previews (
    file UUID PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    body TEXT NOT NULL -- JSON: the start of the file's text, or why it has none
);

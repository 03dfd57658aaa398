-- As JSON, for a message that has a file among its parts. `content` then holds its text.
ALTER TABLE messages ADD COLUMN parts TEXT;

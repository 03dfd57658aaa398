-- Terms are made in a new way, and tool results are indexed too. A job rebuilds each conversation's index.
INSERT INTO jobs (key, owner, conversation, body, due_at)
SELECT 'index ' || c.id, c.owner, c.id, '{"index":' || c.id || '}', 0
FROM search_indexes s JOIN conversations c ON c.id = s.conversation;
TRUNCATE search_indexes, passages;

ALTER TABLE search_indexes
    -- How many passages of the next message are indexed already.
    ADD COLUMN partial       BIGINT NOT NULL DEFAULT 0,
    -- How many passages are of tool results. These are numbered from 2^27, and `passages` counts the others.
    ADD COLUMN tool_passages BIGINT NOT NULL DEFAULT 0;
-- For a passage of a tool result: its place in the message's `findings`.
ALTER TABLE passages ADD COLUMN finding BIGINT;

-- The import that is storing messages past the conversation's count, and when it last did so.
ALTER TABLE conversations ADD COLUMN import_id UUID, ADD COLUMN import_at BIGINT;
CREATE INDEX conversations_with_import ON conversations (import_at) WHERE import_at IS NOT NULL;

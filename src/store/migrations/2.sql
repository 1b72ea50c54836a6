-- The outbox names its files, which lie in the spool. Only rows of format 1 have a `file`.
ALTER TABLE outbox ADD COLUMN spooled TEXT;
-- The part from which it goes unformatted, since it could not be rendered.
ALTER TABLE outbox ADD COLUMN raw_from INTEGER;
-- Why Slack refused its file, whose text goes as messages instead.
ALTER TABLE outbox ADD COLUMN upload_refusal TEXT;
-- How often in a row the bot has gone down while rendering it, counting the rendering that is under way.
ALTER TABLE outbox ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0;

-- The bot's reactions that may be in Slack and are to be taken off. `subject` is that of their rows in the outbox.
CREATE TABLE reactions (
    channel TEXT NOT NULL,
    root    INTEGER NOT NULL,
    subject TEXT NOT NULL,
    at      INTEGER NOT NULL,
    UNIQUE (channel, root, subject)
) STRICT;
-- Format 1 did not record them, so any message without an outcome may have one.
INSERT OR IGNORE INTO reactions
    SELECT channel, root, subject, at FROM outbox WHERE subject LIKE 'mark % Waiting'
    UNION ALL
    SELECT channel, root, printf('mark %d.%06d Waiting', ts / 1000000, ts % 1000000), at FROM messages
    WHERE state IN ('queued', 'sent', 'received', 'in_doubt')
    ORDER BY at;

-- Whatever can hold much text of a thread's state, such as a waiting request, is a row here and no longer in
-- `threads.state`, so that a commit writes only what has changed.
CREATE TABLE thread_parts (
    channel TEXT NOT NULL,
    root    INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    number  INTEGER NOT NULL, -- orders the parts of one kind
    value   TEXT NOT NULL,    -- JSON
    UNIQUE (channel, root, kind, number)
) STRICT;
CREATE TRIGGER parts_go_with_their_thread AFTER DELETE ON threads BEGIN
    DELETE FROM thread_parts WHERE channel = old.channel AND root = old.root;
END;

-- The text of a long message, which is empty in `messages`. SQLite rewrites a whole row to change its state, and a Stop
-- can change the states of 200.
CREATE TABLE long_texts (
    channel TEXT NOT NULL,
    ts      INTEGER NOT NULL,
    text    TEXT NOT NULL,
    UNIQUE (channel, ts)
) STRICT;
CREATE TRIGGER texts_go_with_their_message AFTER DELETE ON messages BEGIN
    DELETE FROM long_texts WHERE channel = old.channel AND ts = old.ts;
END;

-- The key of a Stop on a message began with its way in CamelCase.
UPDATE receipts SET key = way || substr(key, instr(key, ':')) WHERE key GLOB '[A-Z]*:*';

-- One row, which says how this bot labels its processes, containers and volumes.
CREATE TABLE bot (
    id                 TEXT NOT NULL,
    former_id          TEXT,   -- the hash of `storage.dir` that served as the id in format 1
    former_newest_root INTEGER -- the newest thread whose volume may be named by `former_id`
) STRICT;
INSERT INTO bot (id) VALUES (lower(hex(randomblob(6))));

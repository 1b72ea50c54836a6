-- The module `format_1` converts the JSON in the rows, once this has run.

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

-- Whatever can hold much text of a thread's state, such as a waiting request, is a row here and not in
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

-- The latest steps of each turn.
CREATE TABLE steps (
    channel TEXT NOT NULL,
    root    INTEGER NOT NULL,
    turn    INTEGER NOT NULL,
    number  INTEGER NOT NULL, -- counts the turn's steps from 1
    step    TEXT NOT NULL,    -- JSON
    at      INTEGER NOT NULL,
    UNIQUE (channel, root, turn, number)
) STRICT;

-- `result` and `settled_at` are written once, beside the receipt.
ALTER TABLE receipts RENAME TO old_receipts;
CREATE TABLE receipts (
    channel    TEXT NOT NULL,
    root       INTEGER, -- NULL for a `/stop` that found no thread
    id         INTEGER, -- NULL for that, and for a Stop that was refused
    key        TEXT NOT NULL,
    user       TEXT,
    way        TEXT NOT NULL,
    target     TEXT NOT NULL, -- JSON
    result     TEXT,          -- JSON
    settled_at INTEGER,
    at         INTEGER NOT NULL,
    UNIQUE (key, channel, root)
) STRICT;
-- In format 1, 0 stood for NULL, and the key of a Stop on a message began with its way in CamelCase.
INSERT INTO receipts
    SELECT channel, nullif(root, 0), nullif(id, 0), iif(key GLOB '[A-Z]*:*', way || substr(key, instr(key, ':')), key),
        user, way, target, result, settled_at, at
    FROM old_receipts ORDER BY rowid;
DROP TABLE old_receipts;
CREATE INDEX receipts_by_thread ON receipts (channel, root, id);
CREATE UNIQUE INDEX receipts_without_thread ON receipts (key, channel) WHERE root IS NULL;

-- One row, which says how this bot labels its processes, containers and volumes.
CREATE TABLE bot (
    id                 TEXT NOT NULL,
    secret             BLOB NOT NULL, -- what it takes to attach to its hosts
    former_id          TEXT,   -- the hash of `storage.dir` that served as the id in format 1
    former_newest_root INTEGER -- the newest thread whose volume may be named by `former_id`
) STRICT;
INSERT INTO bot (id, secret) VALUES (lower(hex(randomblob(6))), randomblob(32));

-- What each turn has spent. Money is in millionths of a US dollar, and `unpriced` counts the tokens that have no cost.
CREATE TABLE spending (
    channel  TEXT NOT NULL,
    root     INTEGER NOT NULL,
    turn     INTEGER NOT NULL,
    agent    TEXT NOT NULL,
    model    TEXT NOT NULL, -- empty if it is not known
    input    INTEGER NOT NULL,
    output   INTEGER NOT NULL,
    cached   INTEGER NOT NULL,
    cost     INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    UNIQUE (channel, root, turn, agent, model)
) STRICT;

-- The same by day, which retention never removes. `person`, `rule` and `model` are empty where there is none.
CREATE TABLE spending_totals (
    day      TEXT NOT NULL,
    channel  TEXT NOT NULL,
    person   TEXT NOT NULL,
    rule     TEXT NOT NULL,
    agent    TEXT NOT NULL,
    model    TEXT NOT NULL,
    input    INTEGER NOT NULL,
    output   INTEGER NOT NULL,
    cached   INTEGER NOT NULL,
    cost     INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (day, channel, person, rule, agent, model)
) STRICT, WITHOUT ROWID;

-- The budgets that have been warned of or lifted.
CREATE TABLE budget_marks (
    budget TEXT NOT NULL, -- JSON
    mark   TEXT NOT NULL,
    user   TEXT,          -- who lifted it
    at     INTEGER NOT NULL,
    UNIQUE (budget, mark)
) STRICT;

-- Each message that a trigger has matched. `root` is its own thread, or else the one whose post counts it as skipped.
CREATE TABLE alerts (
    channel TEXT NOT NULL,
    root    INTEGER NOT NULL,
    ts      INTEGER NOT NULL,
    rule    TEXT NOT NULL,
    title   INTEGER NOT NULL, -- a hash
    skipped TEXT,             -- JSON: why it started no turn
    first   INTEGER,          -- the first alert of that count
    number  INTEGER,          -- the count, with this one
    at      INTEGER NOT NULL,
    UNIQUE (channel, ts)
) STRICT;
CREATE INDEX fired_alerts ON alerts (rule, channel, ts) WHERE skipped IS NULL;
CREATE INDEX skipped_alerts ON alerts (rule, channel, skipped) WHERE skipped IS NOT NULL;

CREATE TABLE schedules (
    name  TEXT PRIMARY KEY,
    state TEXT NOT NULL -- JSON
) STRICT;

-- What Slack calls people and channels, for the operator's commands. The id `workspace` has the workspace's address.
CREATE TABLE names (
    id   TEXT PRIMARY KEY,
    name TEXT NOT NULL
) STRICT, WITHOUT ROWID;

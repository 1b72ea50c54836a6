-- A thread is (channel, root). Slack's timestamps are in microseconds, and every `at` is in milliseconds.

CREATE TABLE marks (
    name TEXT PRIMARY KEY,
    at   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE threads (
    channel    TEXT NOT NULL,
    root       INTEGER NOT NULL,
    state      TEXT NOT NULL,    -- JSON: its settings and its unfinished work
    opened     INTEGER NOT NULL, -- whether the bot was called into it
    unfinished INTEGER NOT NULL,
    caught_up  INTEGER NOT NULL, -- nothing before this timestamp was missed
    tidied     INTEGER NOT NULL DEFAULT 0,
    at         INTEGER NOT NULL, -- its last activity
    UNIQUE (channel, root)
) STRICT;
CREATE INDEX unfinished_threads ON threads (channel, root) WHERE unfinished;
CREATE INDEX untidied_threads ON threads (at) WHERE NOT tidied;

-- The next five tables are history. Their row ids follow `at`, which is how old rows are found.

CREATE TABLE messages (
    channel   TEXT NOT NULL,
    root      INTEGER NOT NULL,
    ts        INTEGER NOT NULL,
    client_id TEXT,
    author    TEXT,
    text      TEXT NOT NULL,
    state     TEXT NOT NULL,
    at        INTEGER NOT NULL,
    UNIQUE (channel, ts)
) STRICT;

CREATE TABLE turns (
    channel  TEXT NOT NULL,
    root     INTEGER NOT NULL,
    id       INTEGER NOT NULL,
    asker    TEXT NOT NULL,
    outcome  TEXT,
    ended_at INTEGER,
    at       INTEGER NOT NULL,
    UNIQUE (channel, root, id)
) STRICT;

CREATE TABLE approvals (
    channel   TEXT NOT NULL,
    root      INTEGER NOT NULL,
    id        INTEGER NOT NULL,
    subject   TEXT NOT NULL, -- JSON
    closing   TEXT,          -- JSON
    closed_at INTEGER,
    at        INTEGER NOT NULL,
    UNIQUE (channel, root, id)
) STRICT;

-- `result` and `settled_at` are written once, beside the receipt. A `/stop` that found no thread has root 0,
-- and a Stop that was refused has id 0.
CREATE TABLE receipts (
    channel    TEXT NOT NULL,
    root       INTEGER NOT NULL,
    id         INTEGER NOT NULL,
    key        TEXT NOT NULL,
    user       TEXT,
    way        TEXT NOT NULL,
    target     TEXT NOT NULL, -- JSON
    result     TEXT,          -- JSON
    settled_at INTEGER,
    at         INTEGER NOT NULL,
    UNIQUE (key, channel, root)
) STRICT;
CREATE INDEX receipts_by_thread ON receipts (channel, root, id);

-- Where in Slack the bot's posts are. A deleted one stays, since a reaction to it may still be delivered.
CREATE TABLE posts (
    channel TEXT NOT NULL,
    root    INTEGER NOT NULL,
    id      INTEGER NOT NULL,
    ts      INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    UNIQUE (channel, root, id)
) STRICT;
CREATE INDEX posts_by_ts ON posts (channel, ts);

-- What Slack should show and may not yet. A newer write about the same subject takes the row, under a new id.
CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    channel    TEXT NOT NULL,
    root       INTEGER NOT NULL,
    subject    TEXT NOT NULL,
    write      TEXT NOT NULL, -- JSON
    file       BLOB,
    part       INTEGER NOT NULL DEFAULT 0, -- how many of its messages are posted
    plain_from INTEGER,                    -- the first that Slack refused
    parked     TEXT,                       -- why it can't be delivered
    at         INTEGER NOT NULL,           -- of the first write about this subject
    UNIQUE (channel, root, subject)
) STRICT;

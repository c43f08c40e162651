-- The coordinator's metadata, format 1. Times are Unix seconds. BLOB columns hold msgpack maps
-- of the types named beside them. Where blocks are is not stored: workers report it.

CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Each start of the coordinator. A worker that has seen more than this proves the metadata old.
CREATE TABLE runs (id TEXT PRIMARY KEY, commits INTEGER NOT NULL) WITHOUT ROWID;

-- Inode 1 is / and 2 is /.asyncmr. Any other without a parent has been deleted.
CREATE TABLE inodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    parent INTEGER,
    name TEXT NOT NULL,
    is_directory INTEGER NOT NULL,
    size INTEGER NOT NULL DEFAULT 0,
    replication INTEGER NOT NULL DEFAULT 0,
    block_size INTEGER NOT NULL DEFAULT 0,
    modified REAL NOT NULL,
    accessed REAL NOT NULL DEFAULT 0,
    UNIQUE (parent, name)
);
INSERT INTO inodes (id, name, is_directory, modified) VALUES (1, '', 1, 0), (2, '.asyncmr', 1, 0);

CREATE TABLE trash (inode INTEGER PRIMARY KEY, path TEXT NOT NULL, deleted REAL NOT NULL);
CREATE INDEX trash_by_path ON trash (path);
CREATE INDEX trash_by_age ON trash (deleted);

-- A block lives while a file has it or a job or upload holds it, and then becomes a tombstone.
-- Its size is NULL until it has been written.
CREATE TABLE blocks (id TEXT PRIMARY KEY, size INTEGER, replication INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE file_blocks (
    inode INTEGER, position INTEGER, block TEXT NOT NULL, PRIMARY KEY (inode, position)
) WITHOUT ROWID;
CREATE INDEX file_blocks_by_block ON file_blocks (block);
CREATE TABLE holds (owner TEXT, block TEXT, PRIMARY KEY (owner, block)) WITHOUT ROWID;
CREATE INDEX holds_by_block ON holds (block);
CREATE TABLE tombstones (block TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE workers (
    name TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    rack TEXT NOT NULL,
    draining INTEGER NOT NULL DEFAULT 0,
    dead INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- What each Idempotency-Key was used for, and its answer.
CREATE TABLE requests (
    key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, answer TEXT NOT NULL, at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX requests_by_age ON requests (at);

CREATE TABLE jobs (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    ended REAL,
    status BLOB,  -- JobStatus, once it has ended
    spec BLOB,    -- JobSpec, until then
    inputs BLOB,  -- {input: [File]}, until then
    tasks BLOB    -- TaskList, once it has ended
);
CREATE INDEX jobs_by_end ON jobs (ended);
CREATE TABLE stages (
    job TEXT, position INTEGER, spec BLOB NOT NULL,  -- StageSpec
    PRIMARY KEY (job, position)
);
CREATE TABLE commits (
    job TEXT, stage INTEGER, task INTEGER, content BLOB NOT NULL,  -- Commit
    PRIMARY KEY (job, stage, task)
);

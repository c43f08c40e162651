-- Topics join tables, and each kind has names of its own.
ALTER TABLE tables RENAME TO resources;
ALTER TABLE resources ADD COLUMN kind TEXT NOT NULL DEFAULT 'table';
DROP INDEX tables_by_name;
CREATE INDEX resources_by_name ON resources (kind, name, position);

-- The history of a shard whose records are numbered, such as a topic's partition.
CREATE TABLE pieces (
    shard TEXT, first INTEGER, record BLOB NOT NULL,  -- Piece
    PRIMARY KEY (shard, first)
) WITHOUT ROWID;

-- The recent requests that wrote that history, so that the next owner can recognize a retry.
CREATE TABLE receipts (shard TEXT NOT NULL, at REAL NOT NULL, packed BLOB NOT NULL);
CREATE INDEX receipts_by_shard ON receipts (shard);
CREATE INDEX receipts_by_time ON receipts (at);

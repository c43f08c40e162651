-- Named tokens. Each is derived from the cluster's token, so no secret is stored.
CREATE TABLE tokens (name TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;  -- User

-- The nonce of the token that submitted a job. It is empty for the cluster's own token.
ALTER TABLE jobs ADD COLUMN owner TEXT NOT NULL DEFAULT '';

-- Who changed or ran what, in order.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    user TEXT NOT NULL,
    action TEXT NOT NULL,
    targets TEXT NOT NULL  -- A JSON list
);

-- From here on every table needs a primary key, or its changes would not reach the standbys.
ALTER TABLE receipts RENAME TO old_receipts;
CREATE TABLE receipts (
    shard TEXT NOT NULL, at REAL NOT NULL, packed BLOB NOT NULL, id INTEGER PRIMARY KEY
);
INSERT INTO receipts SELECT shard, at, packed, rowid FROM old_receipts;
DROP TABLE old_receipts;
CREATE INDEX receipts_by_shard ON receipts (shard);
CREATE INDEX receipts_by_time ON receipts (at);

-- From here on a run goes on counting from the last one's commits, so the highest is the latest.
INSERT INTO runs SELECT lower(hex(randomblob(8))), commits + 1 FROM runs ORDER BY commits DESC LIMIT 1;

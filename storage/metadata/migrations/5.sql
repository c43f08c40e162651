-- How far each continuous job has come. `job` is the one that runs, or that ran last.
CREATE TABLE checkpoints (
    name TEXT PRIMARY KEY, job TEXT NOT NULL, output TEXT NOT NULL, record BLOB NOT NULL  -- Checkpoint
) WITHOUT ROWID;

-- The state of each of its reducers: the files of a RocksDB snapshot, and the changes since.
CREATE TABLE state_files (
    checkpoint TEXT, reducer INTEGER, name TEXT, record BLOB NOT NULL,  -- File
    PRIMARY KEY (checkpoint, reducer, name)
);

-- The input files that it has read.
CREATE TABLE seen_files (
    checkpoint TEXT, path TEXT, record BLOB NOT NULL,  -- Seen
    PRIMARY KEY (checkpoint, path)
) WITHOUT ROWID;

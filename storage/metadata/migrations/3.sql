-- A table keeps its name until it is dropped, and its id until the trash lets go of it.
CREATE TABLE tables (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    settings BLOB NOT NULL,  -- TableSettings
    created REAL NOT NULL,
    dropped REAL,
    position INTEGER  -- Orders the drops of one name.
) WITHOUT ROWID;
CREATE INDEX tables_by_name ON tables (name, position);

-- The resource is what a shard is a part of, such as a table. It is given by its id.
CREATE TABLE shards (
    id TEXT PRIMARY KEY, resource TEXT NOT NULL, record BLOB NOT NULL  -- Shard
) WITHOUT ROWID;
CREATE INDEX shards_by_resource ON shards (resource);

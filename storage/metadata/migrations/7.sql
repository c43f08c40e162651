-- What an S3 client has said of a file, or of a directory for which it has put a marker.
ALTER TABLE inodes ADD COLUMN attributes BLOB;  -- Attributes

-- Their parts are files in /.asyncmr/multipart/ID.
CREATE TABLE multipart_uploads (
    id TEXT PRIMARY KEY,
    bucket TEXT NOT NULL,
    key TEXT NOT NULL,
    last_used REAL NOT NULL,
    record BLOB NOT NULL  -- MultipartUpload
) WITHOUT ROWID;
CREATE INDEX multipart_uploads_by_key ON multipart_uploads (bucket, key);
CREATE INDEX multipart_uploads_by_age ON multipart_uploads (last_used);

-- The attempts of unfinished jobs that have ended, and are not the commits of their tasks.
CREATE TABLE attempts (
    job TEXT, id TEXT, content BLOB NOT NULL,  -- AttemptStatus
    PRIMARY KEY (job, id)
);

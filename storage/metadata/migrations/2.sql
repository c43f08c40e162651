-- The header that starts a job's CSV part, so that the parts can be read as one table.
ALTER TABLE inodes ADD COLUMN header_size INTEGER NOT NULL DEFAULT 0;
ALTER TABLE inodes ADD COLUMN header_digest TEXT NOT NULL DEFAULT '';

-- The order of deletions. Their times cannot give it, since a clock may be set back.
ALTER TABLE trash ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
UPDATE trash SET position = ranked.position
FROM (SELECT inode, row_number() OVER (ORDER BY deleted) AS position FROM trash) AS ranked
WHERE ranked.inode = trash.inode;
CREATE INDEX trash_in_order ON trash (position);

-- Inodes that were deleted for good, and whose rows and contents are still to be cleared.
CREATE TABLE destroyed (inode INTEGER PRIMARY KEY);

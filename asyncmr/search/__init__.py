"""Search: documents, the shards of indexes that hold them, and queries."""

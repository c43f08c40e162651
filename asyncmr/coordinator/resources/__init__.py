"""The coordinator's side of tables, topics and indexes: their lists, and their use by jobs."""

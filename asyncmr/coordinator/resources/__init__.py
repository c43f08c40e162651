"""The coordinator's side of tables and topics: their lists, and their use by jobs."""

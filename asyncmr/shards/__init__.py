"""Shards: pieces of a table or the like, each served by one worker that holds a lease on it."""

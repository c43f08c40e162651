"""Topics: partitioned logs of records. Each partition is a shard."""

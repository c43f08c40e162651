"""Tables: sorted rows in regions, each of which is a shard that keeps its rows in RocksDB."""

"""Serves tables over HBase's Thrift 1 protocol. See docs/hbase.md."""

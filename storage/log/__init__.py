"""The replicated log: a series of segments, each of which becomes a block when it is sealed."""

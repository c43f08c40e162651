"""Blocks as bytes: on a worker's disk, and on their way to and from workers."""

"""Reads and writes a task's files: in the cluster, on a shared disk or at a URL."""

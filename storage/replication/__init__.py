"""Where replicas are and where they should be. Nothing here does I/O."""

"""Tracks where replicas are, and decides where they should be. Nothing here does I/O."""

"""Continuous jobs: their messages, their checkpoints, and the rules that need no I/O."""

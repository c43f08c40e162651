"""The runner's side of continuous jobs: reads a batch, and keeps windows and state."""

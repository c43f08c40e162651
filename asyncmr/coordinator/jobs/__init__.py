"""The coordinator's side of jobs: taking them in, storing them and launching their tasks."""

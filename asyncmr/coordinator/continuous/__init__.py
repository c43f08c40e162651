"""The coordinator's side of continuous jobs: finds their input, runs batches and commits them."""

"""The runner's side of the shuffle: sorts map output, and fetches and merges reduce input."""

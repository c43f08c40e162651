"""The runner's side of search: builds segments, or passes a continuous job's changes on."""

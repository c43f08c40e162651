"""The runner's side of topics: reads their files, and writes new ones."""

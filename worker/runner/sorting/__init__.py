"""Sorting a map's output, and fetching and merging a reducer's input."""

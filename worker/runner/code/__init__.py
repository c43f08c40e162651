"""Bringing a job's code to the runner and loading it."""

"""Engines run a job without a cluster that was set up beforehand: locally, or on Spark."""

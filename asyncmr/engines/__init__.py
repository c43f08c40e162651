"""Ways to run a job without setting up a cluster: embedded, in this process, or on Spark."""

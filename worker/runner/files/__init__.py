"""A task's input and output files: in the cluster, on a shared disk or at a URL."""

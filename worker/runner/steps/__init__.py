"""A step is one map and reduce of a job. Each kind of job has its own class of step."""

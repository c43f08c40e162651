"""A step is one map phase and its reduce phase. Each kind of job has its own class of step."""

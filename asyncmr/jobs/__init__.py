"""The kinds of job that users write, and how a job is packaged for workers and loaded there."""

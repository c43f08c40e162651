"""The kinds of job that users write, and how a job is packed and found again."""

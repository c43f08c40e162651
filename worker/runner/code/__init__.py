"""Downloads a job's code and side files, and loads the job."""

"""The runner: the process in which a worker runs a job's tasks, and with them the user's code.

`main` receives an attempt, `attempts` loads the job, `phases` has a function for each kind of task,
and `steps` calls the user's functions or commands.
"""

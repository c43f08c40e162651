"""The scheduler's counts agree with its tasks, and no task is forgotten."""


class Scheduling:
    def __init__(self, world):
        self._world = world

    def after_step(self, coordinator):
        scheduler = coordinator.jobs.scheduler
        for worker in scheduler.workers.values():
            if worker.busy_slots or worker.attempts:
                booked = sum(attempt.task.stage.cpus for attempt in worker.attempts.values())
                assert worker.busy_slots == booked, f"the slots of {worker.name} are miscounted"
        for job in scheduler.jobs.values():
            for stage in job.stages:
                unfinished = sum(not task.is_done for task in stage.tasks)
                assert stage.unfinished == unfinished, f"stage {stage.index} is miscounted"
            queued = {each.task for attempt in job.running.values() for each in attempt.queue}
            for stage in job.open_stages():
                for task in stage.tasks:
                    is_waiting = task in stage.pending or task in queued
                    is_in_hand = task.is_done or task.running or is_waiting
                    assert is_in_hand, f"task {task.index} of stage {stage.index} is forgotten"
            if job.spec.request.job not in self._world.job_files:
                self._check_reducers(job.stages[-1])

    def _check_reducers(self, stage):
        """Each has read the map outputs that are committed now. The scripted job tells which."""
        if stage.sources and (results := stage.results()):
            draws = sum(maps.counters["own"]["draws"] for maps in stage.sources[0].results())
            for result in results:
                is_current = result.digest == draws
                assert is_current, f"a reducer of job {stage.job.id} read a replaced map output"

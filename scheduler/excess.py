"""Finds the limits that no task has passed alone, but a job's tasks have passed together."""

from asyncmr.base import limits
from asyncmr.base.errors import BadInput, TooLarge
from asyncmr.scheduler.model import Stage
from asyncmr.wire.api import Counters, ErrorInfo


def of_counters(counters: Counters) -> ErrorInfo | None:
    if sum(map(len, counters.values())) > limits.COUNTERS + 50:  # Allow for the built-in ones.
        return ErrorInfo(TooLarge.code, f"a job may have at most {limits.COUNTERS:,} counters")
    for group, amounts in counters.items():
        for name, amount in amounts.items():
            if abs(amount) > limits.COUNTER_AMOUNT:
                return ErrorInfo(TooLarge.code, f"the counter {group}/{name} has outgrown 64 bits")
    return None


def of_stage(stage: Stage) -> ErrorInfo | None:
    """Check the job's counters, and the bad records and files of both the stage and the job."""
    job = stage.job
    steps = job.plan.steps if job.plan else []
    in_all = max((step.settings.max_bad_records for step in steps), default=0)
    for counted, most in (stage.counters, stage.settings.max_bad_records), (job.counters, in_all):
        if most and counted.get("job", {}).get("bad_records", 0) > most:
            heading = f"more than {most:,} records are bad (max_bad_records)"
            return ErrorInfo(BadInput.code, "\n".join([heading, *job.warnings]))
    if stage.counters.get("job", {}).get("bad_files", 0) > (most := stage.settings.max_bad_files):
        heading = f"more than {most:,} files cannot be read (max_bad_files)"
        return ErrorInfo(BadInput.code, "\n".join([heading, *job.warnings]))
    return of_counters(job.counters)

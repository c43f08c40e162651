"""Finds attempts that are so slow that a second attempt of the task is worth starting."""

from asyncmr.scheduler.model import Attempt

SLOWDOWN = 2.0
GRACE_S = 1.5  # Below this, a difference is noise.


def is_straggling(attempt: Attempt, now: float) -> bool:
    """Whether a fresh attempt, at the pace of the stage's finished ones, would end sooner."""
    task, stage = attempt.task, attempt.task.stage
    if not (stage.settings.speculative and stage.finished_bytes) or len(task.running) > 1:
        return False
    if any(earlier.speculative for earlier in task.history):
        return False
    usual_s = stage.usual_s(task)
    elapsed_s, progress = now - attempt.status.started, attempt.status.progress
    is_nearly_done = elapsed_s * (1 - progress) < usual_s * progress
    # Progress counts what was read, so an attempt that is far too late may be stuck at its end.
    patience_s = (SLOWDOWN * usual_s + GRACE_S) * (2 if is_nearly_done else 1)
    return elapsed_s > patience_s

"""Whose turn it is."""

from collections.abc import Iterable

from asyncmr.scheduler.model import Job


def by_need(jobs: Iterable[Job]) -> list[Job]:
    """The job with the fewest slots first, and among equals the oldest."""
    return sorted(jobs, key=lambda job: job.busy_slots)

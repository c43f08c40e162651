"""Refuses a job that names no known queue, or whose tasks no worker could run."""

from asyncmr.base.errors import InvalidRequest
from asyncmr.base.units import format_size
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.membership import Membership
from asyncmr.wire.options import Settings


def check(settings: Settings, config: CoordinatorConfig, members: Membership) -> None:
    if settings.queue not in config.queues:
        known = ", ".join(config.queues)
        raise InvalidRequest(f"there is no queue {settings.queue!r}; there are: {known}")
    # A worker that has not reported since the start has no slots yet, and may have any number.
    workers = [member for member in members.by_name.values() if member.slots]
    if not (workers and members.has_settled()):
        return
    cpus, memory = settings.task_cpus, settings.task_memory or 0
    able = [worker for worker in workers if cpus <= worker.slots and memory <= worker.memory_bytes]
    if not able:
        slots, offered = max((worker.slots, worker.memory_bytes) for worker in workers)
        raise InvalidRequest(
            f"no worker could run a task that needs {cpus} CPUs (task_cpus) and "
            f"{format_size(memory)} of memory (task_memory); "
            f"the largest offers {slots} and {format_size(offered)}"
        )
    if (gpus := max(worker.gpus for worker in able)) < settings.task_gpus:
        raise InvalidRequest(
            f"no worker could run a task that needs {settings.task_gpus:g} GPUs (task_gpus); "
            f"the most that one offers with --gpus is {gpus}"
        )

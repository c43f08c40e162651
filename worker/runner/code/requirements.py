"""Finds out which packages a job asks for, and has them ready before its code is imported."""

from asyncmr.jobs import bundle, source_options
from asyncmr.wire.options import Options, checked
from asyncmr.wire.tasks import PlanWork
from asyncmr.worker.runner.code import shipped, unpickling
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task

Resolved = tuple[list[str], str]  # Requirements, and their lock.


def prepare(task: Task) -> Resolved:
    """Call this once in a runner, before the job is loaded."""
    wanted, lock = [], task.launch.lock
    if isinstance(task.launch.work, PlanWork) and task.assignment.environments:
        lock = _resolved(task, wanted := _before_loading(task))
    if lock:
        from asyncmr.worker.runner.code import environments  # Other jobs start sooner without it.

        environments.activate(task, lock)
    return wanted, lock


def lock_of(task: Task, steps: list[Step], prepared: Resolved) -> str:
    """The loaded job may have computed its requirements, which its text did not show."""
    wanted = [each for step in steps for each in step.settings.requirements]
    if not task.assignment.environments:
        return ""
    return prepared[1] if set(wanted) == set(prepared[0]) else _resolved(task, wanted)


def _resolved(task: Task, wanted: list[str]) -> str:
    if not wanted:
        return ""
    from asyncmr.worker.runner.code import environments

    lock = environments.resolve(task, wanted)
    task.warnings += environments.warnings(lock)
    return lock


def _before_loading(task: Task) -> list[str]:
    spec = task.launch.job
    if spec.request.requirements is not None or not (spec.code and spec.request.job):
        return spec.request.requirements or []
    folder, reference = shipped.fetch_code(task), spec.request.job
    file = spec.code[0].name
    if reference.endswith(".zip"):
        manifest = unpickling.manifest_in(folder)
        if not manifest.job or not (folder / bundle.split_reference(manifest.job)[0]).is_file():
            return _checked(manifest.requirements)
        file, reference = bundle.split_reference(manifest.job)[0], manifest.job
    name = bundle.split_reference(reference)[1]
    return _checked(source_options.listed_in(folder / file, name, "requirements"))


def _checked(requirements: list[str]) -> list[str]:
    return checked({"requirements": requirements}, Options).requirements or []

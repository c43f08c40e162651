"""Which stage comes next, given the results so far.

    plan -> [sample] -> map -> [reduce] -> [publish]

Output in the cluster is published by the coordinator itself, and needs no stage.
"""

from asyncmr.scheduler import splits
from asyncmr.scheduler.model import Job, Stage, StageSpec
from asyncmr.tasks import (
    File,
    MapWork,
    Plan,
    PublishWork,
    ReduceWork,
    SampleWork,
    Written,
)


def input_files(job: Job, plan: Plan) -> list[File]:
    found = job.inputs | plan.external_inputs
    return [file for pattern in job.spec.request.inputs() for file in found[pattern]]


def output_files(job: Job) -> list[Written]:
    return [file for stage in job.stages for result in stage.results() for file in result.files]


def next_stage(job: Job, slots: int) -> StageSpec | None:
    plan = job.plan
    assert plan, "the first stage is always the plan"
    last = job.stages[-1]
    if last.spec.kind in ("plan", "sample"):
        return _toward_map(job, plan, last, slots)
    if last.spec.partitions:
        return StageSpec("reduce", [ReduceWork()] * last.spec.partitions, sources=[last.index])
    if job.spec.has_external_output and last.spec.kind in ("map", "reduce"):
        return StageSpec("publish", [PublishWork(output_files(job), last.settings.overwrite)])
    return None


def _toward_map(job: Job, plan: Plan, last: Stage, slots: int) -> StageSpec:
    step, files = plan.steps[0], input_files(job, plan)
    partitions, boundaries = 0, None
    if isinstance(sampled := last.spec.works[0], SampleWork):
        partitions, boundaries = sampled.partitions, last.results()[0].boundaries
    elif step.shuffles:
        partitions = step.settings.reducers or splits.count_reducers(files, slots)
        if step.settings.ordered and partitions > 1:
            windows = splits.sample_slices(files, step, partitions)
            return StageSpec("sample", [SampleWork(windows, partitions)])
    works = [MapWork(slices) for slices in splits.make_splits(files, step, slots)]
    return StageSpec("map", [*works], partitions=partitions, boundaries=boundaries)

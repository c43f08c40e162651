"""Plans a job's next stage from the results of its earlier ones.

    plan -> step... -> [unify -> conform] -> [publish -> [cleanup]]
    step:  [scan] -> [sample] -> map -> [reduce]

Only the first step scans, and the steps of a loop repeat. Output in the cluster is published by
the coordinator itself, and needs no stage. If the parts of a table came out with different columns
or types, `unify` finds one schema for them all, and `conform` rewrites those that have another.
Parts that are added to an earlier output are given its schema in the same way.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec

from asyncmr.base import paths
from asyncmr.scheduler import splits
from asyncmr.scheduler.model import Job, Stage, StageSpec
from asyncmr.wire.api import Counters
from asyncmr.wire.tasks import (
    CleanupWork,
    ConformWork,
    DivideWork,
    File,
    LoopPlan,
    MapWork,
    Plan,
    PublishWork,
    ReduceWork,
    SampleWork,
    Slice,
    UnifyWork,
    Written,
    add_counters,
)

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def output_files(job: Job) -> list[Written]:
    last_step = job.stages[-1].spec.step
    files = [
        file
        for stage in job.stages
        for result in stage.results()
        for file in result.files
        if stage.spec.step == last_step or file.name == paths.REJECTS
    ]
    # A part that was conformed replaces its first version. Other files may share a name.
    conformed = job.latest.get((last_step, "conform"))
    newest = {f.name: f for r in conformed.results() for f in r.files} if conformed else {}
    return [file for file in files if file is newest.get(file.name, file)]


def final_schema(job: Job) -> bytes:
    unify = job.latest.get((job.stages[-1].spec.step, "unify"))
    return unify.results()[0].schema if unify else b"".join(schemas_of(output_files(job)))


def _totals(job: Job) -> Counters:
    """Sum the user's counters. For a stage that a loop repeats, only the latest round counts."""
    found: Counters = {}
    for stage in job.latest.values():
        add_counters(found, stage.counters)
    found.pop("job", None)
    return found


def spent_parts(job: Job) -> list[Stage]:
    """Return the stages whose intermediate output no task will read again."""
    last = job.stages[-1]
    if last.spec.kind != "map" or not job.plan:
        return []
    loop = job.plan.steps[last.spec.step].loop
    steps = [loop.first - 1, loop.last] if loop and loop.carry != "input" else []
    kept = [_writer(job, step) for step in steps]
    return [stage for stage in job.unspent[:-1] if stage not in kept]


def next_stage(job: Job, slots: int, locate: Callable[[str], list[str]]) -> StageSpec | None:
    """Return the stage that follows the job's last one, or None if the job is complete."""
    if spec := _following(job, slots, locate):
        spec.totals = _totals(job)
    return spec


def _following(job: Job, slots: int, locate: Callable[[str], list[str]]) -> StageSpec | None:
    plan, last = job.plan, job.stages[-1].spec
    assert plan, "the first stage is always the plan"
    step, turn = last.step, last.round
    if last.partitions:
        loop = plan.steps[step].loop
        carried = _carried(job, loop, turn, last.partitions, bool(loop and step == loop.last))
        works = [ReduceWork(previous) for previous in carried]
        return StageSpec("reduce", [*works], step, turn, sources=[len(job.stages) - 1])
    if last.kind == "publish":
        # Adding twice would repeat rows, so the proof that it is done stays until that is stored.
        adds = plan.steps[-1].settings.output_mode != "new"
        return StageSpec("cleanup", [CleanupWork()], step) if adds else None
    if last.kind == "cleanup":
        return None
    if last.kind in ("unify", "conform"):
        return _toward_end(job, plan)
    if last.kind in ("map", "reduce"):
        loop = plan.steps[step].loop
        if loop and step == loop.last:
            step, turn = (loop.first, turn + 1) if _goes_on(job, loop) else (step + 1, 0)
        elif (step := step + 1) == len(plan.steps):
            return _toward_end(job, plan)
    if plan.steps[step].copies:
        shares = splits.share_blocks(_input_files(job, plan), plan.steps[step].copies, locate)
        return StageSpec("map", [MapWork(share) for share in shares])
    if last.kind == "plan" and (scan := _scan(job, plan, slots)):
        return scan
    return _toward_map(job, plan, step, turn, slots)


def _toward_end(job: Job, plan: Plan) -> StageSpec | None:
    last, files = job.stages[-1], output_files(job)
    stage = partial(StageSpec, step=last.spec.step)
    if last.spec.kind == "unify":
        return stage("conform", [*conforming(job.stages[-2], last.results()[0].schema)])
    if last.spec.kind != "conform":
        if plan.earlier_part and any(file.name != paths.REJECTS for file in files):
            return stage("unify", [UnifyWork(schemas_of(files), [plan.earlier_part.slice()])])
        if len(schemas := schemas_of(files)) > 1:
            return stage("unify", [UnifyWork(schemas)])
    publish = PublishWork(files, plan.steps[-1].settings.overwrite, not plan.earlier_part)
    return stage("publish", [publish]) if job.spec.has_external_output else None


def conforming(writer: Stage, schema: bytes) -> Iterator[ConformWork]:
    """Yield a conform task for each task that wrote parts with a different schema."""
    for result in writer.results():
        if stray := [file for file in result.files if file.schema not in (b"", schema)]:
            slices = [writer.as_input(file).slice() for file in stray]
            yield ConformWork(slices, [file.name for file in stray], schema)


def _goes_on(job: Job, loop: LoopPlan) -> bool:
    return job.stages[-1].spec.round + 1 < loop.rounds and not _is_met(job, loop)


def _is_met(job: Job, loop: LoopPlan) -> bool:
    if loop.until is None:
        return False
    group, name, comparison, bound = loop.until
    stages = [stage for (step, _), stage in job.latest.items() if loop.first <= step <= loop.last]
    amount = sum(stage.counters.get(group, {}).get(name, 0) for stage in stages)
    return bool(_COMPARISONS[comparison](amount, bound))


def loop_warnings(job: Job) -> Iterator[str]:
    """Yield a warning for each loop whose counter was never set or whose condition was not met."""
    for index, step in enumerate(job.plan.steps if job.plan else []):
        if (loop := step.loop) and loop.until and index == loop.last < job.stages[-1].spec.step:
            group, name = loop.until[:2]
            if name not in job.counters.get(group, {}):
                yield f"the loop waited on the counter {group}/{name}, which nothing counted"
            elif not _is_met(job, loop):
                yield f"the loop ended at its limit of {loop.rounds:,} rounds, its condition unmet"


def _input_files(job: Job, plan: Plan) -> list[File]:
    found = job.inputs | plan.external_inputs
    return [
        msgspec.structs.replace(file, input=name)
        for name, pattern in job.spec.request.named_inputs()
        for file in found[pattern]
    ]


def _writer(job: Job, step: int) -> Stage | None:
    """Return the stage that most recently wrote a step's output."""
    last = job.stages[-1]
    has_written = last.spec.kind in ("map", "reduce") and not (
        last.spec.partitions or last.unfinished
    )
    stages = reversed(job.unspent + [last] * has_written)
    return next((stage for stage in stages if stage.spec.step == step), None)


def _parts(job: Job, step: int) -> list[File]:
    stage = _writer(job, step)
    assert stage, "a step's output is kept until it has been read"
    return stage.parts()


def _carried(
    job: Job, loop: LoopPlan | None, turn: int, tasks: int, are_aligned: bool
) -> list[list[Slice]]:
    """Return the slices of the previous round's output that each task reads.

    `are_aligned` says that the tasks are partitioned in the same way as that output.
    """
    if not loop or not turn or loop.carry == "input":
        return [[]] * tasks
    parts = [file.slice() for file in _parts(job, loop.last)]
    if loop.carry == "all":
        return [parts] * tasks
    return [[part] for part in parts] if are_aligned else [[]] * tasks


def _scan(job: Job, plan: Plan, slots: int) -> StageSpec | None:
    if plan.steps[0].divides_itself:
        found = job.inputs | plan.external_inputs
        inputs = [(pattern, found[pattern]) for pattern in job.spec.request.inputs()]
        return StageSpec("scan", [DivideWork(inputs)])
    scans = splits.scans(_input_files(job, plan), plan.steps[0], slots)
    return StageSpec("scan", [*scans]) if scans else None


def _toward_map(job: Job, plan: Plan, index: int, turn: int, slots: int) -> StageSpec:
    step, last = plan.steps[index], job.stages[-1]
    stage = partial(StageSpec, step=index, round=turn)
    scanned: list[Slice] = []
    if index:
        files, works = _later_maps(job, index, turn, step.loop)
    else:
        files, scan = _input_files(job, plan), job.latest.get((0, "scan"))
        scanned = [piece for result in scan.results() for piece in result.slices] if scan else []
        if step.settings.max_bad_files:
            readable = {(piece.path, piece.input) for piece in scanned}
            files = [file for file in files if file.layout or (file.path, file.input) in readable]
        own = [[piece] for piece in scanned]
        divided = own if step.divides_itself else splits.make_splits(files, step, slots, scanned)
        works = [MapWork(slices) for slices in divided]

    if isinstance(sampled := next(iter(last.spec.works), None), SampleWork):
        boundaries = last.results()[0].boundaries
        return stage("map", [*works], partitions=sampled.partitions, boundaries=boundaries)
    partitions = step.shuffles * (step.settings.reducers or splits.count_reducers(files, slots))
    if step.loop and step.loop.carry == "matching" and step.loop.last == index:
        partitions = len(_parts(job, step.loop.first - 1))
    if step.settings.ordered and partitions > 1:
        windows = splits.sample_slices(files, step, partitions, scanned)
        like = works[0] if works else MapWork([])
        return stage("sample", [SampleWork(windows, partitions, like.previous, like.schemas)])
    return stage("map", [*works], partitions=partitions)


def _later_maps(
    job: Job, index: int, turn: int, loop: LoopPlan | None
) -> tuple[list[File], list[MapWork]]:
    """Return the input files of a step after the first, and a map task for each of them."""
    is_first = bool(loop and index == loop.first)
    feeds_back = is_first and turn
    before = loop.last if loop and feeds_back and loop.carry == "input" else index - 1
    files, writer = _parts(job, before), _writer(job, before)
    assert writer
    schemas = schemas_of(file for result in writer.results() for file in result.files)
    schemas = schemas if len(schemas) > 1 else []
    pairs = zip(files, _carried(job, loop, turn, len(files), is_first), strict=True)
    return files, [MapWork([f.slice()], previous, schemas=schemas) for f, previous in pairs]


def schemas_of(files: Iterable[Written]) -> list[bytes]:
    return list(dict.fromkeys(file.schema for file in files if file.schema))

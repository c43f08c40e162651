"""Gives a continuous job its checkpoint: a new one, or the one that it goes on from."""

import time

from msgspec.structs import asdict, replace

from asyncmr.base import globs, paths
from asyncmr.base.errors import Conflict, InvalidRequest, NotFound
from asyncmr.continuous import checkpoints
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import ContinuousPlan, StateMark
from asyncmr.coordinator.continuous.file_sources import merged_input_error
from asyncmr.coordinator.jobs import job_store, submission
from asyncmr.coordinator.jobs.resources import Kinds
from asyncmr.coordinator.users import reach
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec

_MOST_REDUCERS = 8  # Unless the job asks for more. Each is a task in every batch.


def claim(
    tx: Transaction,
    spec: JobSpec,
    plan: ContinuousPlan,
    settings: Settings,
    kinds: Kinds,
    slots: int,
) -> None:
    if (earlier := checkpoints.find(tx, plan.rules.name)) and earlier.job == spec.id:
        return  # The plan has run again, after a restart.
    if earlier:
        reach.check_checkpoint(tx, spec.user, earlier.name)
        checkpoints.check_stopped(tx, earlier)
    source = submission.normalize(spec.request.inputs()[0])
    output = spec.output if spec.request.output else ""
    _check_input(tx, source, output, plan)
    reducers = (settings.reducers or min(slots, _MOST_REDUCERS)) * (plan.shape.kind != "map-only")
    wanted = Checkpoint(
        name=plan.rules.name,
        job=spec.id,
        committed=time.time(),
        input=source,
        input_id=id_of(tx, kinds, source) if paths.resource_of(source) else "",
        output=output,
        output_id=id_of(tx, kinds, output),
        shape=plan.shape,
        states=[StateMark()] * reducers,
    )
    if not output:
        job_store.publish(tx, spec.output, [], 1)
    if earlier and not plan.reset:
        _check_same(earlier, wanted, bool(settings.reducers))
        checkpoints.save(tx, replace(earlier, job=spec.id, counters={}, bad_records={}))
        return
    if earlier:
        checkpoints.delete(tx, earlier.name)
    wanted.offsets = _first_offsets(source, plan)
    wanted.heard = dict.fromkeys(wanted.offsets, wanted.committed)
    if output:
        submission.check_output(tx, spec, {source: []}, settings)
    if resource := paths.resource_of(output):
        kinds[resource.kind].commit(tx, resource.name, spec, [], settings.overwrite)
    elif output:
        job_store.publish(tx, output, [], 1)
    checkpoints.save(tx, replace(wanted, output_id=id_of(tx, kinds, output)))


def _first_offsets(source: str, plan: ContinuousPlan) -> dict[int, int]:
    chosen, bounds = plan.rules.start, plan.bounds
    offsets = {p: end if chosen == "latest" else start for p, (start, end) in bounds.items()}
    for partition, offset in chosen.items() if isinstance(chosen, dict) else ():
        if partition not in bounds:
            raise InvalidRequest(f"start: {source} has no partition {partition}")
        if not (start := bounds[partition][0]) <= offset <= (end := bounds[partition][1]):
            raise InvalidRequest(
                f"start: partition {partition} of {source} has the offsets from {start} "
                f"up to {end}, and not {offset}"
            )
        offsets[partition] = offset
    return offsets


def id_of(tx: Transaction, kinds: Kinds, path: str) -> str:
    """The id of a resource or a directory. Empty if there is none."""
    if resource := paths.resource_of(path):
        return kinds[resource.kind].id_of(tx, resource.name) or ""
    return str(inode.id) if path and (inode := namespace.find(tx, path)) else ""


def _check_input(tx: Transaction, source: str, output: str, plan: ContinuousPlan) -> None:
    if output and paths.is_within(output, source):
        raise InvalidRequest(f"the output {output} is inside the input, so it would be read again")
    if paths.resource_of(source) or paths.is_kafka(source):
        return
    if isinstance(plan.rules.start, dict):
        raise InvalidRequest('files have no offsets, so `start` is "earliest" or "latest"')
    if paths.is_external(source):
        return
    if not namespace.find(tx, top := globs.fixed_part(source)):
        raise NotFound(f"the input {source} does not exist")
    for name, written in checkpoints.outputs(tx).items():
        if paths.is_within(top, written):
            raise Conflict(merged_input_error(written, name))


def _check_same(earlier: Checkpoint, wanted: Checkpoint, has_chosen_reducers: bool) -> None:
    def described(checkpoint: Checkpoint) -> dict[str, object]:
        own = {"input": paths.display(checkpoint.input), "output": checkpoint.output or None}
        reducers = {"reducers": len(checkpoint.states)} if has_chosen_reducers else {}
        return own | asdict(checkpoint.shape) | reducers

    advice = "To start afresh, give reset=True or another name"
    before, now = described(earlier), described(wanted)
    for what in (what for what in before if before[what] != now[what]):
        raise Conflict(
            f"the checkpoint {earlier.name} has the {what} {before[what]}, "
            f"and this job has {now[what]}. {advice}"
        )
    for path, was, is_now in (
        (earlier.input, earlier.input_id, wanted.input_id),
        (earlier.output, earlier.output_id, wanted.output_id),
    ):
        if was != is_now:
            raise Conflict(f"{path} was removed or made anew after {earlier.name} ran. {advice}")

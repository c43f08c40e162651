"""Turning a request into a stored job: finding what it names, and holding those blocks."""

import secrets
import shlex
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from posixpath import basename, dirname, join, relpath

import msgspec

from asyncmr.base import clock, globs, limits, paths
from asyncmr.base.errors import Forbidden, InvalidRequest, NotFound, TooLarge
from asyncmr.continuous import checkpoints
from asyncmr.coordinator.jobs import job_store
from asyncmr.coordinator.jobs.resources import Kinds
from asyncmr.coordinator.users import reach
from asyncmr.jobs import bundle, resource_options
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS, Index
from asyncmr.jobs.datasets import Dataset
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Tree
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, Hidden, JobSpec, Plan, Shipped
from asyncmr.wire.users import User

Check = Callable[[str], None]  # Raises unless the job's user may read a path.


def normalize(path: str) -> str:
    return path if paths.is_external(path) or paths.resource_of(path) else paths.normalize(path)


def new_job_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"


def described(request: JobRequest) -> list[str]:
    """What a job runs, its side files, its inputs and its output, for the audit log."""
    command = shlex.join(request.command or [])
    code = [request.job, request.mapper, request.combiner, request.reducer, command]
    code += request.files or []
    return list(
        map(paths.without_passwords, filter(None, [*code, *request.inputs(), request.output]))
    )


def submit(tx: Transaction, request: JobRequest, user: User, kinds: Kinds, job_id: str = "") -> str:
    resource_options.check(request, request.given())
    for pattern in request.inputs():
        reach.check_pattern(tx, user, normalize(pattern))
    if request.output:
        reach.check_path(tx, user, "write", normalize(request.output))
    check = partial(reach.check_path, tx, user, "read")
    job_id = job_id or new_job_id()
    tree = Tree(tx)
    hidden: list[str] = []
    unmatched: list[str] = []

    def snapshot(pattern: str) -> list[File]:
        if resource := paths.resource_of(pattern):
            return kinds[resource.kind].snapshot(tx, resource.name)
        visible = reach.tree_for(tx, user, path := normalize(pattern))
        try:
            return list(map(visible.snapshot, globs.input_files(visible, path, hidden)))
        except NotFound as error:
            # Only the plan can tell whether the job is continuous, and will wait for a match.
            is_job_file = request.job and request.job not in BUILTIN_JOBS
            if not (is_job_file and tree.stat(globs.fixed_part(path))):
                raise
            unmatched.append(str(error))
            return []

    inputs = {given: snapshot(given) for given in request.inputs() if not paths.is_external(given)}
    if request.job == "index" and not request.input_format:
        named = (file.path for files in inputs.values() for file in files)
        request.input_format = Index.format_of(
            [*named, *filter(paths.is_external, request.inputs())]
        )
    spec = JobSpec(
        id=job_id,
        request=msgspec.structs.replace(request, params=None),
        output=normalize(request.output or join(paths.RESULTS, job_id)),
        code=_code(tree, request.job, check),
        side_files=_side_files(tree, request.files or [], "/", check),
        submitted=clock.now(),
        params=msgspec.json.encode(request.params),
        hidden=Hidden.of(hidden),
        unmatched=unmatched[0] if unmatched else "",
        user=user,
    )
    if spec.output in ("/", paths.SYSTEM):
        raise InvalidRequest(f"the output cannot be {spec.output}")
    if output := paths.resource_of(spec.output):
        spec.output_layout = kinds[output.kind].output_layout(tx, output.name)
    if not spec.code:  # Otherwise the output is judged once the class, and its options, are loaded.
        check_output(tx, spec, inputs, Settings.of(request))

    shipped = [item.file for item in spec.code + spec.side_files]
    _hold(tx, job_id, [*shipped, *(file for files in inputs.values() for file in files)])
    for folder in {_staging_folder(file.path) for file in shipped} - {""}:
        trash.delete(tx, folder)
    job_store.insert(tx, spec, inputs)
    return job_id


def complete_plan(
    tx: Transaction, spec: JobSpec, inputs: dict[str, list[File]], plan: Plan
) -> Plan:
    """Act on the options that only the job's class knew."""
    job_store.check_needs_plan(tx, spec.id)
    if spec.unmatched:
        raise NotFound(spec.unmatched)
    check_output(tx, spec, inputs, settings := plan.steps[-1].settings)
    adds = settings.output_mode != "new" and is_directory_in_cluster(spec.output)
    if adds and (node := Dataset(tree := Tree(tx), spec.output, settings).earlier_part()):
        _hold(tx, spec.id, [part := tree.snapshot(node)])
        part.path = paths.EARLIER + part.path  # An input of that path may be an older file.
        plan = msgspec.structs.replace(plan, earlier_part=part)
    return with_side_files(tx, spec, plan)


def with_side_files(tx: Transaction, spec: JobSpec, plan: Plan) -> Plan:
    if spec.request.files is not None:
        return plan
    names = list(dict.fromkeys(name for step in plan.steps for name in step.settings.files))
    home = dirname(spec.code[0].file.path) if spec.code else "/"
    if _staging_folder(home) and (
        local := [n for n in names if not (paths.is_external(n) or n.startswith("/"))]
    ):
        raise NotFound(
            f"the job's side file {local[0]} was not sent, since the job's file could not be "
            "loaded where it was submitted; name it there with --file or files=[...]"
        )
    side_files = _side_files(
        Tree(tx), names, home, partial(reach.check_path, tx, spec.user, "read")
    )
    _hold(tx, spec.id, [item.file for item in side_files])
    return msgspec.structs.replace(plan, side_files=side_files)


def is_directory_in_cluster(output: str) -> bool:
    return not (paths.is_external(output) or paths.resource_of(output))


def check_output(
    tx: Transaction, spec: JobSpec, inputs: dict[str, list[File]], settings: Settings
) -> None:
    adds = settings.output_mode != "new" and not paths.resource_of(spec.output)
    if settings.overwrite or adds:
        checkpoints.check_replaceable(tx, spec.output)
    if is_directory_in_cluster(spec.output):
        read = [file.path for files in inputs.values() for file in files]
        read += [*map(normalize, inputs), *(item.file.path for item in spec.side_files)]
        if adds:
            Dataset(Tree(tx), spec.output, settings).check(read)
        else:
            paths.check_output(
                Tree(tx), spec.output, settings.overwrite, read, settings.part_suffix
            )


def resubmit(tx: Transaction, job_id: str, kinds: Kinds, replication: int) -> str:
    """Submit a job that has failed or was cancelled again, on its inputs as they are now."""
    spec = job_store.spec_to_retry(tx, job_id)
    for file in {file.path: file for file in spec.staged_files()}.values():
        namespace.create_file(tx, file.path, file.blocks, replication, file.block_size)
    request = msgspec.structs.replace(spec.request, params=msgspec.json.decode(spec.params))
    if checkpoints.belongs_to(tx, job_id):  # Another reset would lose what it has committed.
        request.reset = False
    job_store.note_retry(tx, job_id, retry := new_job_id())
    return submit(tx, request, spec.user, kinds, retry)


def _hold(tx: Transaction, job_id: str, files: list[File]) -> None:
    block_references.hold(tx, job_id, (block.id for file in files for block in file.blocks))


def _staging_folder(path: str) -> str:
    is_staged = paths.is_within(path, paths.STAGING)
    return join(paths.STAGING, relpath(path, paths.STAGING).split("/")[0]) if is_staged else ""


def _code(tree: Tree, job: str | None, check: Check) -> list[Shipped]:
    """The job's own file first, then the modules and packages beside it."""
    if job is None or job in BUILTIN_JOBS:
        return []
    path = normalize(bundle.split_reference(job)[0])
    if not path.endswith((".py", ".zip")):
        builtins = ", ".join(BUILTIN_JOBS)
        raise InvalidRequest(f"the job {job} is neither a .py file nor a built-in ({builtins})")
    check(path if paths.is_external(path) else dirname(path))
    if paths.is_external(path):
        return [Shipped(basename(path), File(path, 0))]
    node = tree.stat(path)
    if node is None or node.is_directory:
        raise NotFound(f"the job file {path} does not exist")
    home = dirname(path)
    beside = list(_importable(tree, home)) if path.endswith(".py") else []
    nodes = [node, *(other for other in beside if other != node and other.path.endswith(".py"))]
    if len(nodes) > limits.CODE_FILES:
        raise TooLarge(
            f"{home} has over {limits.CODE_FILES:,} modules; give the job its own directory"
        )
    # A package's data files go along, the smallest first, as far as the limits allow.
    data = sorted((n for n in beside if not n.path.endswith(".py")), key=lambda n: n.size)
    fitting = bisect_right(list(accumulate(n.size for n in data)), limits.PACKAGE_BYTES)
    nodes += data[: min(fitting, limits.CODE_FILES - len(nodes))]
    return [Shipped(relpath(node.path, home), tree.snapshot(node)) for node in nodes]


def _importable(tree: Tree, folder: str) -> Iterator[paths.Node]:
    """The modules in a directory, and all files of the packages in it."""
    for node in tree.children(folder):
        if node.is_directory and tree.stat(join(node.path, "__init__.py")):
            yield from paths.files_under(tree, node)
        elif not node.is_directory and node.path.endswith(".py"):
            yield node


def _side_files(tree: Tree, references: list[str], home: str, check: Check) -> list[Shipped]:
    named: dict[str, list[Shipped]] = {}
    for reference in references:
        is_literal = False
        with suppress(Forbidden):  # Whether such a file exists must not show.
            if not paths.is_external(reference):
                check(whole := paths.normalize(join(home, reference)))
                is_literal = tree.stat(whole) is not None
        path, name = bundle.side_file_name(reference, is_literal)
        check(path := path if paths.is_external(path) else paths.normalize(join(home, path)))
        if paths.is_external(path):
            found = [Shipped(name, File(path, 0))]
        else:
            found = _stored_side_files(tree, path, name)
        if named.setdefault(name, found) != found:
            raise InvalidRequest(f"two side files are both named {name}")
    return [shipped for found in named.values() for shipped in found]


def _stored_side_files(tree: Tree, path: str, name: str) -> list[Shipped]:
    """A file, or all files of a directory."""
    if not (top := tree.stat(path)):
        raise NotFound(f"the side file {path} does not exist")
    if (
        len(nodes := list(islice(paths.files_under(tree, top), limits.SIDE_FILES + 1)))
        > limits.SIDE_FILES
    ):
        raise TooLarge(f"{path} has over {limits.SIDE_FILES:,} files; store it as an archive")
    if not nodes:
        raise NotFound(f"the side directory {path} has no files")
    return [Shipped(name + node.path.removeprefix(path), tree.snapshot(node)) for node in nodes]

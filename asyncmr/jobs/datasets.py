"""The rules for jobs that add to an earlier output: by appending, or by replacing partitions.

They hold alike in the cluster, on a local disk and in an object store, each of which is a `Tree`.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from posixpath import basename, dirname, join, relpath, splitext

from asyncmr.base import paths
from asyncmr.base.compression import SUFFIXES, codec_of
from asyncmr.base.errors import Conflict, InvalidRequest
from asyncmr.base.paths import Node, Tree
from asyncmr.wire.options import Settings

_PART = re.compile(r"part-(?:[mr]-)?(\d+)(.*)", re.DOTALL)


def check_options(settings: Settings, has_subdirectories: bool) -> None:
    mode, listed = settings.output_mode, settings.partitions
    if settings.overwrite and mode != "new":
        raise InvalidRequest('overwrite replaces the whole output, so output_mode must be "new"')
    if listed is not None and mode != "partitions":
        raise InvalidRequest('the option partitions needs output_mode="partitions"')
    if mode == "partitions" and not has_subdirectories:
        raise InvalidRequest(
            'output_mode="partitions" needs a job that has `partition_by` or `subdirectory`'
        )
    if listed == []:
        raise InvalidRequest("the option partitions is empty")
    for folder in listed or []:
        if any(not name or paths.is_hidden(name) for name in folder.split("/")):
            raise InvalidRequest(
                f"a partition is a subdirectory, such as day=2024-01-02, and not {folder!r:.80}"
            )


def check_folder(settings: Settings, folder: str) -> None:
    """Raises unless a job may write a part in this subdirectory of its output."""
    if settings.output_mode != "partitions":
        return
    if not folder:
        raise InvalidRequest('with output_mode="partitions", every row needs a subdirectory')
    if settings.partitions and not _is_in_any(folder, settings.partitions):
        raise InvalidRequest(
            f"the job writes to {folder}, which is not among its partitions "
            f"({', '.join(settings.partitions):.400})"
        )


def _is_in_any(path: str, folders: Iterable[str]) -> bool:
    return any(paths.is_within(path, folder) for folder in folders)


def collide(one: tuple[str, Settings], other: tuple[str, Settings]) -> bool:
    """Whether one of two jobs may replace what the other writes. Each has its output."""

    def overlap(these: list[str], those: list[str]) -> bool:
        return any(_is_in_any(a, those) for a in these) or any(_is_in_any(b, these) for b in those)

    def replaced(output: str, settings: Settings) -> list[str]:
        listed = [join(output, folder) for folder in settings.partitions or []]
        return [output] if settings.output_mode == "new" else listed

    modes = {one[1].output_mode, other[1].output_mode}
    if "new" in modes or len(modes) > 1:  # A job that appends may write in any partition.
        return overlap(replaced(*one) or [one[0]], replaced(*other) or [other[0]])
    return overlap(replaced(*one), replaced(*other))


@dataclass
class Changes:
    """What publishing does. Paths are relative to the output."""

    removed: list[str] = field(default_factory=list)  # Files, or directories with all they hold.
    names: dict[str, str] = field(default_factory=dict)  # Where each of the job's files goes.
    emptied: list[str] = field(default_factory=list)  # Partitions that nothing takes the place of.

    def warnings(self, output: str) -> list[str]:
        name = self.names.get(paths.REJECTS, paths.REJECTS)
        note = f"{output} had a {paths.REJECTS} already, so this job's is {name}"
        notes = [f"the job had no rows for {folder}, which is now gone" for folder in self.emptied]
        return notes + [note] * (name != paths.REJECTS)


class Dataset:
    """An output directory, as a job with an `output_mode` other than "new" sees it."""

    def __init__(self, tree: Tree, output: str, settings: Settings) -> None:
        self._tree = tree
        self._output = output
        self._settings = settings
        self._listed = [join(output, folder) for folder in settings.partitions or []]

    def check(self, inputs: Iterable[str]) -> None:
        """Raises unless the job can add to the output without losing other data."""
        output, top = self._output, self._tree.stat(self._output)
        if top is None:
            paths.check_output(self._tree, output, False, [])
        elif not top.is_directory or (
            not self._tree.stat(join(output, paths.SUCCESS)) and any(self._parts(top))
        ):
            raise Conflict(f"{output} is not an earlier job's output, so nothing is added to it")
        if self._settings.output_mode != "partitions":
            return
        for held in (path for path in inputs if _is_in_any(path, self._listed or [output])):
            advice = "" if self._listed else "; name others with the option partitions"
            raise Conflict(f"the input {held} is among the partitions to be replaced{advice}")
        for node in filter(None, map(self._tree.stat, self._listed)):
            self._check_removable(node)

    def _parts(self, top: Node) -> Iterator[Node]:
        return paths.files_under(self._tree, top, hidden=[])

    def _check_removable(self, node: Node) -> None:
        for file in paths.files_under(self._tree, node):
            if not paths.is_written_by_jobs(file.path, self._settings.part_suffix):
                raise Conflict(f"{dirname(file.path)} is not replaced: no job wrote {file.path}")

    def earlier_part(self) -> Node | None:
        """One that the new parts must have the schema of."""
        top = self._tree.stat(self._output)
        parts = (
            (part for part in self._parts(top) if _PART.match(basename(part.path))) if top else ()
        )
        return next((p for p in parts if p.size and not _is_in_any(p.path, self._listed)), None)

    def changes(self, names: Iterable[str], job_id: str, tag: str = "") -> Changes:
        """`names` are those of the job's files. A `tag` makes those of its parts unique."""
        changes, by_folder = Changes(), dict[str, list[str]]()
        for name in names:
            if name != paths.REJECTS:
                by_folder.setdefault(dirname(name), []).append(name)
            else:
                is_taken = self._tree.stat(join(self._output, name))
                changes.names[name] = f"{name}-{job_id}" if is_taken else name
        if earlier := self.earlier_part():
            self._check_columns(earlier, by_folder)
        replaces = self._settings.output_mode == "partitions"
        removed = list(filter(None, map(self._tree.stat, self._outermost_listed())))
        for folder, its_names in by_folder.items():
            present = self._children(join(self._output, folder).rstrip("/"))
            if replaces and not self._listed:
                removed += self._leaf(folder, present)
            first = 0 if replaces else _next_number(present)
            changes.names |= {name: _renamed(name, first, tag, earlier) for name in its_names}
        for node in removed:
            self._check_removable(node)
        changes.removed = [relpath(node.path, self._output) for node in removed]
        written = {above for name in changes.names for above in paths.ancestors(f"/{name}")}
        changes.emptied = [f for f in changes.removed if self._listed and f"/{f}" not in written]
        return changes

    def _outermost_listed(self) -> list[str]:
        listed = set(self._listed)
        return sorted(path for path in listed if listed.isdisjoint(paths.ancestors(path)))

    def _children(self, folder: str) -> list[Node]:
        if (node := self._tree.stat(folder)) is None or not node.is_directory:
            paths.check_output(self._tree, join(folder, "part"), False, [])
            return []
        return list(self._tree.children(folder))

    def _leaf(self, folder: str, present: list[Node]) -> list[Node]:
        """A directory's own files are replaced, but not the partitions below it."""
        files = [node for node in present if not node.is_directory]
        is_leaf = present and len(files) == len(present)
        return [Node(join(self._output, folder), True, 0)] if is_leaf else files

    def _check_columns(self, earlier: Node, folders: Iterable[str]) -> None:
        """Directories such as `day=2024-01-02` are columns too."""
        before = _columns_in(relpath(dirname(earlier.path), self._output))
        for now in (now for now in map(_columns_in, folders) if now != before):
            raise Conflict(f"{self._output} is partitioned by {before}, and this job by {now}")


def _columns_in(folder: str) -> list[str]:
    return [name.partition("=")[0] for name in folder.split("/") if "=" in name]


def _next_number(present: list[Node]) -> int:
    found = filter(None, (_PART.match(basename(node.path)) for node in present))
    return max((int(part[1]) + 1 for part in found), default=0)


def _renamed(name: str, first: int, tag: str, earlier: Node | None) -> str:
    """A part ends as the earlier ones do, or readers that go by names would miss it."""
    part = _PART.fullmatch(basename(name))
    assert part, "a job writes only parts and rejects"
    ending = part[2]
    if earlier:
        if (codec := codec_of(earlier.path)) != codec_of(name):
            raise Conflict(f"{earlier.path} has the compression {codec or 'none'}, so give that")
        packed = SUFFIXES[codec] if codec else ""
        ending = splitext(basename(earlier.path).removesuffix(packed))[1] + packed
    return join(dirname(name), f"part-{first + int(part[1]):05d}{tag and '-' + tag}{ending}")


def raced(output: str) -> Conflict:
    return Conflict(
        f"while this job ran, another has given {output} parts that may have another schema; "
        "run this job again, and it will be checked against them"
    )

"""Keeps checkpoints in the metadata, with the files of their state and the files they have read."""

from posixpath import join

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import paths
from asyncmr.base.errors import Conflict, NotFound
from asyncmr.continuous.messages import Shape, StateMark
from asyncmr.continuous.seen_files import Seen
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import Counters
from asyncmr.wire.tasks import File

_HOLDER = block_references.LASTING + "checkpoint/"


class Checkpoint(Struct, kw_only=True):
    """It is stored, so a new field needs a default. A directory of files is partition 0."""

    name: str
    job: str
    committed: float
    input: str
    input_id: str  # An id tells a topic, table or directory from an earlier one of its name.
    output: str  # Empty for a job that was given none.
    output_id: str
    shape: Shape
    states: list[StateMark]  # Of each reducer.
    batches: int = 0
    offsets: dict[int, int] = {}  # For files, empty until they have been listed.
    heard: dict[int, float] = {}  # When each partition last had a record.
    greatest: dict[int, float] = {}
    watermark: float | None = None
    parts: int = 0  # Numbers the parts of its output and its rejects.
    schema: bytes = b""  # Of the parts, if their columns come from their rows.
    has_rejects: bool = False
    # These two start afresh with each job.
    counters: Counters = {}
    bad_records: dict[int, int] = {}  # By the minute, for the last hour.

    @property
    def rejects(self) -> str:
        return join(paths.CONTINUOUS_REJECTS, self.name)


_CHECKPOINT, _FILE, _SEEN = Decoder(Checkpoint), Decoder(File), Decoder(Seen)


def find(tx: Transaction, name: str) -> Checkpoint | None:
    record = tx.value("SELECT record FROM checkpoints WHERE name = ?", name)
    return _CHECKPOINT.decode(record) if record else None


def get(tx: Transaction, name: str) -> Checkpoint:
    if checkpoint := find(tx, name):
        return checkpoint
    raise NotFound(f"there is no checkpoint {name}")


def page(tx: Transaction, after: str, limit: int) -> list[Checkpoint]:
    query = "SELECT record FROM checkpoints WHERE name > ? ORDER BY name LIMIT ?"
    return list(map(_CHECKPOINT.decode, tx.column(query, after, limit)))


def save(tx: Transaction, checkpoint: Checkpoint) -> None:
    row = checkpoint.name, checkpoint.job, checkpoint.output, encode(checkpoint)
    tx.rows("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", *row)


def is_running(tx: Transaction, checkpoint: Checkpoint) -> bool:
    return bool(tx.rows("SELECT 1 FROM jobs WHERE id = ? AND ended IS NULL", checkpoint.job))


def check_stopped(tx: Transaction, checkpoint: Checkpoint) -> None:
    if is_running(tx, checkpoint):
        raise Conflict(f"{checkpoint.name} is running as job {checkpoint.job}; cancel that first")


def delete(tx: Transaction, name: str) -> str:
    check_stopped(tx, checkpoint := get(tx, name))
    tx.rows("DELETE FROM checkpoints WHERE name = ?", name)
    tx.rows("DELETE FROM state_files WHERE checkpoint = ?", name)
    tx.rows("DELETE FROM seen_files WHERE checkpoint = ?", name)
    block_references.release(tx, _HOLDER + name)
    if namespace.find(tx, checkpoint.rejects):
        trash.delete(tx, checkpoint.rejects)
    return name


def outputs(tx: Transaction) -> dict[str, str]:
    """The output of each checkpoint that has one."""
    return dict(tx.rows("SELECT name, output FROM checkpoints WHERE output != ''"))


def belongs_to(tx: Transaction, job_id: str) -> bool:
    """Whether a job was the last to take up a checkpoint."""
    return any(get(tx, name).job == job_id for name in tx.column("SELECT name FROM checkpoints"))


def check_replaceable(tx: Transaction, output: str) -> None:
    """Refuse to overwrite what a running job writes to."""
    for name, written in outputs(tx).items():
        if paths.is_within(written, output) and is_running(tx, get(tx, name)):
            raise Conflict(f"{output} is not replaced while the continuous job {name} writes to it")


def state_files(tx: Transaction, name: str, reducer: int) -> dict[str, File]:
    """By their names, in the order of those."""
    query = (
        "SELECT name, record FROM state_files WHERE checkpoint = ? AND reducer = ? ORDER BY name"
    )
    return {file: _FILE.decode(record) for file, record in tx.rows(query, name, reducer)}


def change_state(
    tx: Transaction, name: str, reducer: int, added: dict[str, File], kept: list[str] | None
) -> None:
    """Add files to a reducer's state. If `kept` is given, remove all others."""
    if kept is not None:
        earlier = state_files(tx, name, reducer)
        removed = {file: earlier[file] for file in earlier.keys() - kept}
        query = "DELETE FROM state_files WHERE checkpoint = ? AND reducer = ? AND name = ?"
        tx.for_each(query, [(name, reducer, file) for file in removed])
        unneeded = sorted(block.id for file in removed.values() for block in file.blocks)
        block_references.release_some(tx, _HOLDER + name, unneeded)
    rows = [(name, reducer, file, encode(record)) for file, record in added.items()]
    tx.for_each("INSERT INTO state_files VALUES (?, ?, ?, ?)", rows)
    blocks = [block for file in added.values() for block in file.blocks]
    block_references.mark_written(tx, blocks)
    block_references.hold(tx, _HOLDER + name, [block.id for block in blocks])


def seen_files(tx: Transaction, name: str) -> dict[str, Seen]:
    rows = tx.rows("SELECT path, record FROM seen_files WHERE checkpoint = ?", name)
    return {path: _SEEN.decode(record) for path, record in rows}


def change_seen_files(tx: Transaction, name: str, changes: dict[str, Seen | None]) -> None:
    gone = [(name, path) for path, seen in changes.items() if not seen]
    tx.for_each("DELETE FROM seen_files WHERE checkpoint = ? AND path = ?", gone)
    rows = [(name, path, encode(seen)) for path, seen in changes.items() if seen]
    tx.for_each("INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?)", rows)


def users_of_block(tx: Transaction, block: str) -> list[str]:
    holders = (name for name in block_references.holders_of(tx, block) if name.startswith(_HOLDER))
    return [f"the state of {name.removeprefix(_HOLDER)}" for name in holders]


def passing_blocks(tx: Transaction) -> list[str]:
    """The blocks that later batches replace: those of state, and of parts that may be merged."""
    blocks = []
    for checkpoint in page(tx, "", -1):
        blocks += block_references.held_by(tx, _HOLDER + checkpoint.name)
        for folder in checkpoint.output, checkpoint.rejects:
            if folder.startswith("/") and namespace.find(tx, folder):
                blocks += [b.id for file in namespace.files_at(tx, folder) for b in file.blocks]
    return blocks

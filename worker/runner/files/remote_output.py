"""Writes and publishes a job's output at a URL such as `s3://`.

An object store has no atomic rename. Tasks write in a hidden directory beside the output, and the
publishing task then takes these steps:

1. List the earlier output, once, in the hidden file `replacing`.
2. Remove `_SUCCESS`, and those of the listed files that no new part will replace.
3. Copy the parts in, and check that the output holds them and nothing else.
4. Write `_SUCCESS`, then remove the hidden file `begun`, and then the hidden directory.

An attempt that was cut off may still be running beside its successor. It never removes a part of
this job, it can only write the same bytes, and it stops as soon as it finds `begun` gone.

A job that adds to its output copies its parts in first, under names that no other job has, and then
removes the parts that they replace. It leaves `_SUCCESS` alone, since other jobs may be at work.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from posixpath import dirname, join, relpath
from typing import IO

import msgspec

from asyncmr.base import errors, paths
from asyncmr.jobs.datasets import Changes, Dataset
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, JobSpec, Written, by_name, sizes_by_name
from asyncmr.worker.runner.files.remote_files import BLOCK_BYTES, Store, as_bad_input


class _AlreadyPublished(Exception):
    """Another attempt has published the output."""


class Destination:
    """A job's output directory at a URL, with the hidden directory in which it is staged."""

    def __init__(self, job: JobSpec, on_progress: Callable[[], None]) -> None:
        self._url, self._store, self._on_progress = job.output, Store(job.output), on_progress
        self._system, self._output = self._store.system, self._store.path.rstrip("/")
        if "/" not in self._output.strip("/") and not self._output.startswith("/"):
            raise errors.InvalidRequest(f"the output {job.output} must be a directory in a bucket")
        self._job_id = job.id
        self._success = join(self._output, paths.SUCCESS)
        self._staging = join(dirname(self._output), f".asyncmr-{job.id}")
        self._begun, self._replacing = (join(self._staging, n) for n in ("begun", "replacing"))

    def _own_paths(self, urls: list[str]) -> list[str]:
        scheme = self._url.partition("://")[0]
        return [Store(url).path for url in urls if url.startswith(f"{scheme}://")]

    def _begin(self) -> None:
        self._make_directory(self._staging)
        self._system.pipe_file(self._begun, b"")

    def prepare(self, overwrite: bool, inputs: list[str], part_suffix: str | None = None) -> None:
        held = self._own_paths(inputs)
        with as_bad_input(self._url):
            paths.check_output(self._store, self._output, overwrite, held, part_suffix)
            self._begin()

    def prepare_addition(self, settings: Settings, inputs: list[str]) -> File | None:
        dataset, held = Dataset(self._store, self._output, settings), self._own_paths(inputs)
        with as_bad_input(self._url):
            dataset.check(held)
            self._begin()
            if not (part := dataset.earlier_part()):
                return None
            # Another job may replace the part's partition before this one has looked at it.
            kept = join(self._staging, "earlier", relpath(part.path, self._output))
            self._copy([part.path], kept)
            return File(self._store.url_of(kept), part.size)

    @contextmanager
    def create(self, attempt: str, written: Written) -> Iterator[IO[bytes]]:
        path = join(self._staging, f"{attempt}.{os.urandom(4).hex()}")
        with self._system.open(path, "wb", block_size=BLOCK_BYTES) as file:
            yield file
            file.flush()
            written.size, written.staged = file.tell(), self._store.url_of(path)

    def publish(
        self, files: list[Written], overwrite: bool, part_suffix: str | None = None
    ) -> list[str]:
        """Returns warnings. Each step can be repeated, to finish what a killed attempt began."""
        try:
            self._stop_if_published()
            earlier = self._earlier_files(overwrite, part_suffix)
            try:
                self._replace(earlier, files)
            except Exception as error:
                self._stop_if_published()
                kept = self._store.url_of(self._staging)
                error.add_note(f"{self._url} is incomplete, and the job's parts are kept in {kept}")
                raise
        except _AlreadyPublished:
            paths.check_published(self._store, self._output, sizes_by_name(files))
        try:
            self._remove_staging()
        except Exception as error:
            left = paths.display(self._store.url_of(self._staging))
            return [f"the output is complete, but {left} could not be removed: {error}"]
        return []

    def add(
        self,
        files: list[Written],
        settings: Settings,
        check_fit: Callable[[File, list[Written]], None],
    ) -> list[str]:
        """As `publish`, for a job that adds to its output. `discard` must follow it."""
        if not self._exists(self._replacing):
            dataset = Dataset(self._store, self._output, settings)
            if earlier := dataset.earlier_part():
                check_fit(File(self._store.url_of(earlier.path), earlier.size), files)
            changes = dataset.changes(by_name(files), self._job_id, tag=self._job_id[-8:])
            found = (file for path in changes.removed for file in self._files_in(self._at(path)))
            changes.removed = [relpath(file.path, self._output) for file in found]
            self._system.pipe_file(self._replacing, msgspec.json.encode(changes))
        changes = msgspec.json.decode(self._system.cat_file(self._replacing), type=Changes)
        if not self._exists(self._begun):
            return []
        try:
            for name, pieces in by_name(files).items():
                self._on_progress()
                self._copy([Store(p.staged).path for p in pieces], self._at(changes.names[name]))
            for path in changes.removed:
                self._on_progress()
                self._remove(self._at(path))
            self._mark_success()
        except Exception as error:
            kept = self._store.url_of(self._staging)
            error.add_note(f"{self._url} is half changed, and the job's parts are kept in {kept}")
            raise
        self._remove(self._begun)
        return changes.warnings(self._url)

    def _at(self, name: str) -> str:
        return join(self._output, name)

    def _stop_if_published(self) -> None:
        """Report progress, and stop if another attempt has published the output."""
        self._on_progress()
        if not self._exists(self._begun):
            raise _AlreadyPublished

    def _earlier_files(self, overwrite: bool, part_suffix: str | None) -> list[str]:
        if not self._exists(self._replacing):
            paths.check_output(self._store, self._output, overwrite, [], part_suffix)
            found = [file.path for file in self._files_in(self._output)]
            self._stop_if_published()
            self._system.pipe_file(self._replacing, json.dumps(found).encode())
        return list(json.loads(self._system.cat_file(self._replacing)))

    def _replace(self, earlier: list[str], files: list[Written]) -> None:
        sizes = {join(self._output, name): size for name, size in sizes_by_name(files).items()}
        if self._success in earlier:
            self._withdraw_success(sizes)
        for path in sorted(set(earlier) - sizes.keys() - {self._success}):
            self._stop_if_published()
            self._remove(path)
        for folder in sorted(self._folders_of(earlier) - self._folders_of(sizes), reverse=True):
            with suppress(Exception):  # It is empty, so it cannot mislead a reader.
                self._remove_directory(folder)
        for name, pieces in by_name(files).items():
            self._stop_if_published()
            self._copy([Store(piece.staged).path for piece in pieces], join(self._output, name))
        self._abort_uploads(self._output)
        if stray := self._differences(sizes):
            raise OSError(f"the store still has {min(stray)} otherwise than this job wrote it")
        self._stop_if_published()
        self._mark_success()

    def _folders_of(self, files: Iterable[str]) -> set[str]:
        above = (folder for path in files for folder in paths.ancestors(path))
        return {folder for folder in above if folder.startswith(f"{self._output}/")}

    def _withdraw_success(self, sizes: dict[str, int]) -> None:
        self._stop_if_published()
        self._remove(self._success)
        if not self._exists(self._begun) and not self._differences(sizes):
            self._mark_success()  # It was our successor's.

    def _mark_success(self) -> None:
        self._make_directory(self._output)
        self._system.pipe_file(self._success, b"")

    def _differences(self, sizes: dict[str, int]) -> set[str]:
        """The paths in the output that are missing, left over, or of another size."""
        found = {file.path: file.size for file in self._files_in(self._output)}
        return {path for path, _ in found.items() ^ sizes.items()} - {self._success}

    def _copy(self, sources: list[str], target: str) -> None:
        self._make_directory(dirname(target))
        if len(sources) == 1:
            with suppress(NotImplementedError):  # Within the store, where it can do that.
                self._system.cp_file(sources[0], target)
                return
        with self._system.open(target, "wb") as joined:
            for source in sources:
                with self._system.open(source, "rb", block_size=BLOCK_BYTES) as file:
                    shutil.copyfileobj(file, joined, BLOCK_BYTES)

    def discard(self) -> None:
        """Once an earlier output may be gone, the staged parts are all that is left, and stay."""
        if self._exists(self._begun) and self._exists(self._replacing):
            if self._system.cat_file(self._replacing).startswith(
                b"["
            ):  # No other job writes there.
                self._abort_uploads(self._output)
            self._abort_uploads(self._staging)
        else:
            self._remove_staging()

    def _remove_staging(self) -> None:
        self._remove(self._begun)
        self._abort_uploads(self._staging)
        for file in (files := self._files_in(self._staging)):
            self._on_progress()
            self._remove(file.path)
        above = {folder for file in files for folder in paths.ancestors(file.path)}
        inner = sorted((f for f in above if f.startswith(f"{self._staging}/")), reverse=True)
        for folder in filter(self._exists, [*inner, self._staging]):
            self._remove_directory(folder)

    def _abort_uploads(self, directory: str) -> None:
        """S3 keeps, and charges for, the pieces of an upload whose writer was killed."""
        if not self._store.is_s3:
            return
        bucket, _, key = directory.partition("/")
        call, listing = self._system.call_s3, {"Bucket": bucket, "Prefix": f"{key}/"}
        with suppress(PermissionError):  # A role may write without being allowed to list these.
            while uploads := call("list_multipart_uploads", **listing).get("Uploads"):
                for upload in uploads:
                    named = {"Key": upload["Key"], "UploadId": upload["UploadId"]}
                    with suppress(FileNotFoundError):
                        call("abort_multipart_upload", Bucket=bucket, **named)
                listing |= {"KeyMarker": named["Key"], "UploadIdMarker": named["UploadId"]}

    def _exists(self, path: str) -> bool:
        """Unlike fsspec's `exists`, this does not take an error for an answer."""
        self._system.invalidate_cache()
        with suppress(FileNotFoundError):
            return bool(self._system.info(path))
        return False

    def _files_in(self, directory: str) -> list[paths.Node]:
        node = self._store.stat(directory)
        return list(paths.files_under(self._store, node)) if node else []

    def _make_directory(self, path: str) -> None:
        if not self._store.is_s3:  # There, this would make the bucket.
            self._system.makedirs(path, exist_ok=True)

    def _remove_directory(self, path: str) -> None:
        """On S3, an empty directory is an object whose key ends in a slash."""
        self._system.rm_file(f"{path}/") if self._store.is_s3 else self._system.rmdir(path)

    def _remove(self, path: str) -> None:
        """One at a time: the answer to a bulk delete says 200 even if some keys were refused."""
        try:
            self._system.rm_file(path)
        except Exception:
            if self._exists(path):
                raise

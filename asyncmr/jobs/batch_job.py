"""`BatchJob`, a job that takes and yields Arrow batches instead of pairs."""

from collections.abc import Iterable, Sequence
from typing import Any

from asyncmr.jobs.job import PythonJob, class_of


class BatchJob(PythonJob):
    """A job on columns. It reads and writes Parquet unless its options say otherwise.

    class Revenue(asyncmr.BatchJob):
        columns = ["customer", "cents"]
        group_by = ["customer"]
        reduce = {"revenue": ("cents", "sum"), "orders": (None, "count")}
    """

    columns: Sequence[str] | None = None
    schema: Any = None
    batch_rows: int = 131_072
    group_by: Sequence[str] | None = None
    reduce: Any = None
    partition_by: Sequence[str] | None = None
    loaded: Any

    @classmethod
    def load(cls, params: dict[str, Any], /) -> Any:
        """Called once per process. Tasks find its result, such as a model, in `self.loaded`."""
        return None

    def map(self, batch: Any, /) -> Iterable[Any] | None:
        """Yield Arrow data, data frames or dicts of columns for one `pyarrow.RecordBatch`."""
        return [batch]

    def cleanup(self) -> Iterable[Any] | None:
        """Called once per task, after its last batch. It may yield as `map` does."""
        return None


def is_batch_job(job: Any) -> bool:
    """`job` is a class or an instance."""
    return issubclass(class_of(job), BatchJob)

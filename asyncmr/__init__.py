"""The Hadoop family on asyncio and plain HTTP: storage, MapReduce, tables, streams and search."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# In a clone's root this folder hides the installed package, which alone has all subpackages.
__path__ = extend_path(__path__, __name__)

from asyncmr import aggregate, formats, old_names
from asyncmr.base.errors import (
    AlreadyExists,
    BadInput,
    Conflict,
    DataLost,
    Error,
    Forbidden,
    InvalidRequest,
    NoSpace,
    NotFound,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from asyncmr.jobs.batch_job import BatchJob
from asyncmr.jobs.continuous import Continuous
from asyncmr.jobs.job import Job
from asyncmr.jobs.pipeline import Loop, Pipeline
from asyncmr.jobs.streaming import StreamingJob
from asyncmr.wire.api import JobFailed

if TYPE_CHECKING:
    from asyncmr import testing as testing
    from asyncmr.client.asynchronous import AsyncClient
    from asyncmr.client.blocking import Client
    from asyncmr.client.result import Result
    from asyncmr.engines.embedded import run
    from asyncmr.engines.local_cluster import LocalCluster

__version__ = "0.2.0"
__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "BadInput",
    "BatchJob",
    "Client",
    "Conflict",
    "Continuous",
    "DataLost",
    "Error",
    "Forbidden",
    "InvalidRequest",
    "Job",
    "JobFailed",
    "LocalCluster",
    "Loop",
    "NoSpace",
    "NotFound",
    "Pipeline",
    "Result",
    "StreamingJob",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "aggregate",
    "formats",
    "run",
]

# These need aiohttp, which a task that only defines a job should not pay for.
_LOADED_ON_USE = {
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "LocalCluster": "engines.local_cluster",
    "Result": "client.result",
    "run": "engines.embedded",
}

old_names.install()


def __getattr__(name: str) -> Any:
    if name == "testing" or f"asyncmr.{name}" in old_names.MOVED:
        return import_module(f"asyncmr.{name}")
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'asyncmr' has no attribute {name!r}")
    return getattr(import_module(f"asyncmr.{_LOADED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "testing"]

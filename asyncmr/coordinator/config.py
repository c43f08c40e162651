"""The coordinator's settings."""

from dataclasses import dataclass, field
from pathlib import Path

from asyncmr.base import limits
from asyncmr.wire import tokens
from asyncmr.wire.options import DEFAULT_QUEUE
from asyncmr.wire.tls import Tls

DAY_S = 24 * 3600


@dataclass
class CoordinatorConfig:
    token: str
    data_directory: Path
    listen: tuple[str, int] = ("127.0.0.1", tokens.DEFAULT_PORT)
    worker_timeout_s: float = 10
    repair_delay_s: float = 60
    client_timeout_s: float = limits.CLIENT_STALL_S
    replication: int = 3
    min_copies: int = 1
    trash_s: float = DAY_S
    history_s: float = 7 * DAY_S
    tls: Tls = field(default_factory=Tls)
    queues: dict[str, float] = field(default_factory=lambda: {DEFAULT_QUEUE: 1.0})  # Weights.
    expected_workers: list[str] = field(default_factory=list)  # Workers that start with it.

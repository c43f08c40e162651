"""The coordinator's settings."""

from dataclasses import dataclass, field
from pathlib import Path

from asyncmr.base import limits
from asyncmr.wire import tokens
from asyncmr.wire.options import DEFAULT_QUEUE
from asyncmr.wire.tls import Tls

DAY_S = 24 * 3600


@dataclass
class EtcdConfig:
    urls: list[str]
    prefix: str = "/asyncmr"  # Of this cluster's keys.
    credentials: tuple[str, str] | None = None  # A user's name and password.
    tls: Tls = field(default_factory=Tls)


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
    audit_s: float = 90 * DAY_S
    tls: Tls = field(default_factory=Tls)
    queues: dict[str, float] = field(default_factory=lambda: {DEFAULT_QUEUE: 1.0})  # Weights.
    advertise: str | None = None  # The address at which other coordinators reach this one.
    expected_workers: list[str] = field(default_factory=list)  # Workers that start with it.

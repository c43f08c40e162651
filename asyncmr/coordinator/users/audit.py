"""The audit log in the metadata: who changed what, and who ran what."""

import json
import time
from dataclasses import dataclass, field

from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import AuditEntry, AuditPage

NOBODY = "-"  # The user of what the cluster does by itself. No token can have this name.
_EXPIRED_AT_ONCE = 10_000


@dataclass
class Deed:
    """What a request does. Its targets are gathered as it is checked."""

    user: str
    action: str
    targets: list[str] = field(default_factory=list)


def record(tx: Transaction, deed: Deed) -> None:
    query = "INSERT INTO audit (at, user, action, targets) VALUES (?, ?, ?, ?)"
    tx.rows(query, time.time(), deed.user, deed.action, json.dumps(deed.targets))


def page(tx: Transaction, user: str | None, after: int | None, limit: int) -> AuditPage:
    """Newest first."""
    query = "SELECT * FROM audit WHERE id < ? AND user = coalesce(?, user) ORDER BY id DESC LIMIT ?"
    rows = tx.rows(query, after or 1 << 62, user, limit + 1)
    entries = [
        AuditEntry(number, at, who, action, json.loads(targets))
        for number, at, who, action, targets in rows[:limit]
    ]
    return AuditPage(entries, str(entries[-1].id) if len(rows) > limit else None)


def expire(tx: Transaction, before: float) -> None:
    oldest = "SELECT id, at FROM audit ORDER BY id LIMIT ?"
    if any(at < before for _, at in tx.rows(oldest, 1)):
        query = f"DELETE FROM audit WHERE id IN (SELECT id FROM ({oldest}) WHERE at < ?)"
        tx.rows(query, _EXPIRED_AT_ONCE, before)

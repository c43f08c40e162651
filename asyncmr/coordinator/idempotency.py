"""Makes retried requests harmless, by storing each Idempotency-Key with the change it made."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from asyncmr.base.errors import Conflict
from asyncmr.coordinator.users import audit
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.users import User


@dataclass
class Once:
    """A request's Idempotency-Key, if it has one, its fingerprint, and what it does."""

    key: str | None
    fingerprint: str
    deed: audit.Deed

    def earlier_answer(self, tx: Transaction) -> str | None:
        for fingerprint, answer in tx.rows(
            "SELECT fingerprint, answer FROM requests WHERE key = ?", self.key
        ):
            if fingerprint != self.fingerprint:
                raise Conflict("this Idempotency-Key was already used for a different request")
            return str(answer)
        return None

    def apply(self, tx: Transaction, change: Callable[[Transaction], str]) -> str:
        """Make and record the change, or return the answer of an earlier try."""
        answer = self.earlier_answer(tx)
        if answer is None:
            answer = change(tx)
            audit.record(tx, self.deed)
            if self.key:
                row = self.key, self.fingerprint, answer, time.time()
                tx.rows("INSERT INTO requests VALUES (?, ?, ?, ?)", *row)
        return answer


def key_of(user: User, given: str) -> str:
    """Each token has keys of its own, so that none is given another's answer."""
    return f"{user.nonce}/{given}" if user.is_named else given


def withdraw(tx: Transaction, key: str) -> str:
    """Return the answer stored for a key. If there is none, use up the key and return ""."""
    tx.rows("INSERT OR IGNORE INTO requests VALUES (?, 'withdrawn', '', ?)", key, time.time())
    return str(tx.value("SELECT answer FROM requests WHERE key = ?", key))


def expire(tx: Transaction, before: float) -> None:
    tx.rows("DELETE FROM requests WHERE at < ?", before)

"""Checks a client's call to a shard, on its host or on the coordinator that passes it on."""

from msgspec import DecodeError, Raw, Struct
from msgspec.msgpack import Decoder

from asyncmr.base.errors import Forbidden
from asyncmr.shards.messages import WRITE
from asyncmr.wire.users import User


class _Tagged(Struct, array_like=True):
    """The start of any kind's call."""

    tag: int


_TAGGED = Decoder(_Tagged)


def check(user: User, resource: str, message: Raw) -> bool:
    """Raise unless the user may make this call. Returns whether it is a write."""
    user.check_reach(resource)
    try:
        is_write = _TAGGED.decode(message).tag == WRITE
    except DecodeError:
        if user.is_named:
            raise Forbidden("only servers may make this call") from None
        return False
    user.check_role("write" if is_write else "read")
    return is_write

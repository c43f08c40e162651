"""An owner's requests to the coordinator."""

from types import SimpleNamespace

from asyncmr.base.lease import Lease
from asyncmr.shards.messages import Changed, Checkpoint, Describe, Description, Shard
from asyncmr.shards.tenure import Tenure
from asyncmr.wire.channel import Disconnected


async def test_a_repeated_change_is_the_same_call_even_if_the_owner_has_seen_its_effect():
    shard, tries = Shard(id="s", kind="table", resource="r", name="t", settings=b""), []

    async def lose_the_first_answer(call, _decoder):
        if isinstance(call.request, Describe):
            return Description(shard, 1)
        tries.append(call)
        if len(tries) == 1:
            shard.changes += 1
            await tenure.describe()
            raise Disconnected("the answer was lost")
        return Changed(shard.changes)

    tenure = Tenure("s", 0, Lease(), lambda: SimpleNamespace(call=lose_the_first_answer))
    await tenure.checkpoint(Checkpoint([], 0, []))

    assert [call.changes for call in tries] == [0, 0]
    assert tenure.changes == 1

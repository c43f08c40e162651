"""Tells Hadoop's clients which hosts hold a file's blocks, in its newer and its older form."""

from typing import Any, NamedTuple

from yarl import URL

from asyncmr.coordinator.routes.routing import Call
from asyncmr.coordinator.routes.webhdfs.common import Query, find_file
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.tasks import Block, File


class _Holder(NamedTuple):
    name: str
    host: str
    port: int
    rack: str

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


async def _locate(call: Call, query: Query) -> tuple[File, list[tuple[int, Block, list[_Holder]]]]:
    def holder(name: str) -> _Holder:
        member = call.coordinator.members.get(name)
        url = URL(member.url)
        return _Holder(
            name, url.host or "", url.port or 0, "/" + (member.rack or "default-rack").strip("/")
        )

    _, file = await call.coordinator.database.read(find_file, call.path)
    holders = call.coordinator.blocks.holder_names
    found = BlockIndex(file).overlapping(query.offset, query.offset + query.length)
    return file, [(offset, block, list(map(holder, holders(block.id)))) for offset, block in found]


async def get_file_block_locations(call: Call, query: Query) -> Any:
    locations = [
        {
            "offset": offset,
            "length": block.size,
            "corrupt": not holders,
            "hosts": [holder.host for holder in holders],
            "names": [holder.address for holder in holders],
            "topologyPaths": [f"{holder.rack}/{holder.address}" for holder in holders],
            "storageTypes": ["DISK"] * len(holders),
            "cachedHosts": [],
        }
        for offset, block, holders in (await _locate(call, query))[1]
    ]
    return {"BlockLocations": {"BlockLocation": locations}}


async def get_block_locations(call: Call, query: Query) -> Any:
    file, found = await _locate(call, query)
    located = [
        {
            "block": {
                "blockPoolId": call.coordinator.cluster,
                "blockId": int(block.id[:15], 16),
                "generationStamp": 1,
                "numBytes": block.size,
            },
            "blockToken": {"urlString": "AAAAAA"},  # Hadoop's encoding of an empty token.
            "startOffset": offset,
            "isCorrupt": not holders,
            "locations": list(map(_datanode, holders)),
            "storageTypes": ["DISK"] * len(holders),
            "cachedLocations": [],
        }
        for offset, block, holders in found
    ]
    whole = {"fileLength": file.size, "isUnderConstruction": False, "isLastBlockComplete": True}
    return {"LocatedBlocks": whole | {"locatedBlocks": located, "lastLocatedBlock": None}}


def _datanode(holder: _Holder) -> dict[str, Any]:
    ports = dict.fromkeys(["xferPort", "infoPort", "ipcPort"], holder.port)
    hosts = {"ipAddr": holder.host, "hostName": holder.host, "name": holder.address}
    return hosts | ports | {"storageID": holder.name, "networkLocation": holder.rack}

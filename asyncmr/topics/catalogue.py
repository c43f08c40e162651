"""Keeps the list of topics in the metadata."""

from asyncmr.shards.catalogue import Catalogue, Resource
from asyncmr.storage.metadata.database import Transaction
from asyncmr.topics.api import KIND, TopicSettings

TOPICS = Catalogue(KIND, TopicSettings)
Topic = Resource[TopicSettings]


def shard_key(partition: int) -> bytes:
    """Shards are ranges of keys, and each partition's range holds only this."""
    return partition.to_bytes(2)


def create(tx: Transaction, name: str, settings: TopicSettings) -> Topic:
    return TOPICS.create(tx, name, settings, map(shard_key, range(1, settings.partitions)))

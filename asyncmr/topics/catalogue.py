"""Keeps the list of topics in the metadata."""

from asyncmr.shards.catalogue import Catalogue, Resource, numbered_edges
from asyncmr.storage.metadata.database import Transaction
from asyncmr.topics.api import KIND, TopicSettings

TOPICS = Catalogue(KIND, TopicSettings)
Topic = Resource[TopicSettings]


def create(tx: Transaction, name: str, settings: TopicSettings) -> Topic:
    return TOPICS.create(tx, name, settings, numbered_edges(settings.partitions))

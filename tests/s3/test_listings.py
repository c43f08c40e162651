"""Listings, against a sorted list of the keys."""

import random

import pytest

from asyncmr.coordinator.objects import listings
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Database
from asyncmr.wire.objects import ListObjects
from asyncmr.wire.users import ADMIN
from support.s3 import refused

FORMS = {
    "list_objects": "Contents",
    "list_objects_v2": "Contents",
    "list_object_versions": "Versions",
}
LETTERS = "a-.0é𐀀～ +"  # Some sort before a slash, and the last two differ in UTF-16's order.


def expected(keys, prefix, delimiter, after):
    def rolled_up(key):
        cut = key.find(delimiter, len(prefix)) if delimiter else -1
        return key if cut < 0 else key[: cut + len(delimiter)]

    entries = {rolled_up(key) for key in keys if key.startswith(prefix)}
    return sorted((entry for entry in entries if entry > after), key=str.encode)


def listed(bucket, operation, size, **arguments):
    entries, paginator = [], bucket.s3.get_paginator(operation)
    for page in paginator.paginate(
        Bucket=bucket.name, PaginationConfig={"PageSize": size}, **arguments
    ):
        keys = [found["Key"] for found in page.get(FORMS[operation], [])]
        prefixes = [found["Prefix"] for found in page.get("CommonPrefixes", [])]
        assert keys == sorted(keys) and len(keys + prefixes) <= size
        entries += sorted(keys + prefixes)
    return entries


@pytest.mark.parametrize(
    ("operation", "marker"),
    [
        ("list_objects", "Marker"),
        ("list_objects_v2", "StartAfter"),
        ("list_object_versions", "KeyMarker"),
    ],
)
def test_any_listing_is_in_byte_order(bucket, client, home, tmp_path, operation, marker):
    chance = random.Random(operation)

    def name():
        return "a" + "".join(chance.choices(LETTERS, k=chance.randrange(3)))

    wanted = {"/".join(name() for _ in range(chance.randint(1, 3))) for _ in range(80)}
    keys = sorted(key for key in wanted if not any(k.startswith(f"{key}/") for k in wanted))
    for key in keys:
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).touch()
    client.delete(home, recursive=True)
    client.upload(tmp_path, home)

    for _ in range(30):
        prefix, after = (chance.choice(keys)[: chance.randrange(n)] for n in (4, 7))
        delimiter = chance.choice(["", "/", "/", "-", "/a", "é"])
        arguments = {"Prefix": prefix, "Delimiter": delimiter, marker: after}
        found = listed(bucket, operation, chance.choice([2, 7, 1000]), **arguments)
        assert found == expected(keys, prefix, delimiter, after), arguments


def test_each_object_has_the_one_version_null(bucket):
    bucket.put("f", b"x")
    [version] = bucket.list_object_versions()["Versions"]

    assert (version["VersionId"], version["IsLatest"]) == ("null", True)
    assert "Status" not in bucket.get_bucket_versioning()
    bucket.delete_objects(Delete={"Objects": [{"Key": "f", "VersionId": "null"}]})
    assert bucket.list_keys() == []


async def test_a_directory_before_the_prefix_is_not_read(tmp_path, monkeypatch):
    def list_data(tx):
        for path in "/bucket/data/f", "/bucket/data.old/f":
            namespace.create_file(tx, path, [], 1, 1024)
        return listings.list_objects(tx, ADMIN, "bucket", ListObjects("data/", "", "", 10))

    def spy(tx, directory, start):
        read.append(directory.name)
        return children_from(tx, directory, start)

    read, children_from = [], listings._children_from
    monkeypatch.setattr(listings, "_children_from", spy)
    database = Database(tmp_path / "metadata.sqlite", on_commit=lambda tx: None)
    try:
        assert [found.key for found in (await database.write(list_data)).objects] == ["data/f"]
    finally:
        database.close()
    assert read == ["bucket", "data"]


def test_a_listing_is_well_formed_whatever_its_prefix(bucket):
    assert bucket.list_objects(Prefix="\r")["Prefix"] == "\r"
    assert "Contents" not in bucket.list_objects(Prefix="\x01")
    with refused("InvalidArgument", "encoding-type=url"):
        bucket.list_multipart_uploads(Prefix="\x01")

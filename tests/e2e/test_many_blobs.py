"""Reading a few blobs of a large version takes its directory, not its manifest."""

import contextlib
import sqlite3

import numpy as np
import pytest

import calls
from calls import fails
from harness import wait_until
from samples import assert_same, floats, safetensors_file
from stubs import pb

COUNT = 6000
ARRAYS = {f"layers.{i}.bias": np.full(3, i, np.float32) for i in range(COUNT)} | {
    "q.weight": np.arange(4, dtype=np.int8).reshape(2, 2),
    "q.weight_scale": floats(2),
}
OTHER = {"layers.7.bias": floats(5)}
FILES = {
    "model.safetensors": safetensors_file(ARRAYS),
    "vae/model.safetensors": safetensors_file(OTHER),
}


def sql(server, text):
    path = server.data_dir / "catalog.sqlite"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as catalog:
        return catalog.execute(text).fetchall()


def buckets(server):
    return sql(server, "SELECT * FROM blob_buckets ORDER BY version, bucket")


def await_directories(server, count):
    heads = "SELECT version FROM blob_buckets WHERE bucket = 0"
    wait_until(lambda: len(sql(server, heads)) == count, "the directories are saved")


def restart_after(server, *statements):
    server.stop()
    for statement in statements:
        sql(server, statement)
    server.start()


def named(*names):
    return [calls.selector(name) for name in names]


@pytest.fixture
def large(start_server):
    server = start_server("--grace", "0s")
    calls.upload(server.stub, "m", FILES, options={"metadata": {"k": "v"}})
    await_directories(server, 1)
    return server


def test_named_blobs_are_read_as_before_with_no_manifest(large):
    some = named("layers.9.bias", "q.weight_scale", "layers.9.bias", "q.weight")
    many = named(*list(ARRAYS)[::7])
    sliced = [calls.selector("layers.5.bias", slice(1, 3))]

    def answers():
        return [
            (
                large.stub.Get(pb.GetRequest(ref="m", describe=True, **fields)),
                calls.manifest(large.stub, "m", **fields),
                list(large.stub.ReadBlobs(pb.ReadBlobsRequest(ref="m", **fields))),
            )
            for fields in [
                {"blobs": some},
                {"blobs": some, "dtype": "float16"},
                {"blobs": many},
                {"blobs": sliced},
                {"blobs": named("layers.7.bias"), "set": "vae"},
            ]
        ]

    from_the_manifest = answers()
    description = from_the_manifest[1][0].description
    assert description.metadata == {"k": "v"}
    assert "q.weight_scale" in description.notices[0]

    restart_after(large, "DELETE FROM manifest_pages")
    assert answers() == from_the_manifest
    with fails("NOT_FOUND", "BLOB_NOT_FOUND"):
        calls.get(large.stub, "m", set="vae", blobs=named("layers.8.bias"))
    with fails("NOT_FOUND", "SET_NOT_FOUND"):
        calls.get(large.stub, "m", set="none", blobs=named("layers.8.bias"))
    with fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.manifest(large.stub, "m")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM blob_buckets",
        "DELETE FROM blob_buckets WHERE bucket > 0",
        "UPDATE blob_buckets SET bytes = substr(bytes, 2)",
        # Sound bytes in the wrong row: the next bucket's, and another version's.
        "UPDATE blob_buckets AS b SET bytes = coalesce((SELECT bytes FROM blob_buckets "
        "WHERE version = b.version AND bucket = b.bucket + 1), x'') WHERE bucket > 0",
        "UPDATE blob_buckets AS b SET bytes = coalesce((SELECT bytes FROM blob_buckets "
        "WHERE version > b.version AND bucket = b.bucket), bytes)",
    ],
)
def test_a_damaged_directory_is_passed_over_and_saved_again(large, damage):
    negated = {name: -array for name, array in ARRAYS.items()}
    newer = FILES | {"model.safetensors": safetensors_file(negated)}
    calls.upload(large.stub, "m", newer, options={"metadata": {"k": "v"}})
    await_directories(large, 2)
    sound = buckets(large)

    restart_after(large, damage)
    name = "layers.77.bias"
    assert_same(calls.get(large.stub, "m@1", blobs=named(name))[name], ARRAYS[name])
    assert_same(calls.get(large.stub, "m@2", blobs=named(name))[name], negated[name])
    wait_until(lambda: buckets(large) == sound, "the directories are whole again")


def test_a_copy_gets_a_directory_and_a_purge_takes_it(large, start_server):
    target = start_server()
    large.cli("copy", "m", "--to", target.address)
    await_directories(target, 1)
    large.cli("rm", "--purge", "m@1")
    large.cli("gc")
    assert buckets(large) == []

"""Reading a few blobs of a large version takes its directory, not its manifest."""

import pytest

import calls
import many_blobs
from calls import fails
from harness import wait_until
from many_blobs import ARRAYS, named
from samples import assert_same


def await_directories(cluster, count):
    heads = "SELECT 'saved' FROM blob_buckets WHERE bucket = 0"
    wait_until(lambda: cluster.sql(heads).count("saved") == count, "they are saved")


def buckets(cluster):
    return cluster.sql(
        "SELECT version, bucket, md5(bytes) FROM blob_buckets ORDER BY 1, 2"
    )


def test_another_replica_reads_named_blobs_with_no_manifest(cluster):
    writer, reader = cluster.start(2)
    many_blobs.upload(writer.stub)
    await_directories(cluster, 1)
    from_the_manifest = many_blobs.answers(writer.stub)

    cluster.sql("DELETE FROM manifest_pages")
    assert many_blobs.answers(reader.stub) == from_the_manifest
    with fails("NOT_FOUND", "BLOB_NOT_FOUND"):
        calls.get(reader.stub, "m", set="vae", blobs=named("layers.8.bias"))
    with fails("NOT_FOUND", "SET_NOT_FOUND"):
        calls.get(reader.stub, "m", set="none", blobs=named("layers.8.bias"))
    with fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.manifest(reader.stub, "m")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM blob_buckets",
        "DELETE FROM blob_buckets WHERE bucket > 0",
        "UPDATE blob_buckets SET bytes = set_bit(bytes, 3, 1 - get_bit(bytes, 3))",
        # Sound bytes in the wrong row: another bucket's, and another version's.
        "UPDATE blob_buckets b SET bytes = o.bytes FROM blob_buckets o "
        "WHERE o.version = b.version AND o.bucket = b.bucket - 1",
        "UPDATE blob_buckets b SET bytes = o.bytes FROM blob_buckets o "
        "WHERE o.version <> b.version AND o.bucket = b.bucket",
    ],
)
def test_a_damaged_directory_is_passed_over_and_saved_again(cluster, damage):
    writer, reader = cluster.start(2)
    versions = {"m@1": ARRAYS, "m@2": {name: -a for name, a in ARRAYS.items()}}
    for arrays in versions.values():
        many_blobs.upload(writer.stub, arrays)
    await_directories(cluster, 2)
    sound = buckets(cluster)

    cluster.sql(damage)
    assert buckets(cluster) != sound
    name = "layers.77.bias"
    for ref, arrays in versions.items():
        assert_same(calls.get(reader.stub, ref, blobs=named(name))[name], arrays[name])
    wait_until(lambda: buckets(cluster) == sound, "the directories are whole again")

"""Unary puts and gets through a stock stub."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import calls
from calls import fails, get_number, put_number, put_request
from harness import wait_until
from samples import MIB, assert_same, floats, weights
from stubs import pb


def test_blobs_put_directly_form_the_set_named_dot(stub, model):
    version = calls.put(stub, model, weights(), options={"metadata": {"step": "7"}})
    assert (version.number, version.blob_count, version.file_count) == (1, 4, 0)
    assert version.size == sum(array.nbytes for array in weights().values())
    assert_same(calls.get(stub, model), weights())

    manifest = calls.manifest(stub, model)
    assert [s.name for s in manifest.sets] == [manifest.set] == ["."]
    assert manifest.metadata == {"step": "7"}


def test_every_part_of_a_spec_comes_back(stub, model):
    specs = [
        pb.BlobSpec(
            name="tokens",
            kind=pb.BLOB_KIND_TENSOR,
            dtype="int8",
            shape=[4],
            size=4,
            lod=[{"offsets": [0, 2]}, {"offsets": [0, 1, 4]}],
            quantization={"scales": [0.5], "zero_points": [-3]},
            origin={"type": "cuda", "id": 0, "numa_node": 1, "host": "trainer"},
        ),
        pb.BlobSpec(
            name="words", kind=pb.BLOB_KIND_TENSOR, dtype="string", shape=[2], size=4
        ),
        pb.BlobSpec(name="x", kind=pb.BLOB_KIND_BYTES, type_name="string", size=4),
    ]
    data = b"\x02\x00hi"
    blobs = [pb.Blob(spec=s, data=data, xxh3=calls.xxh3(data)) for s in specs]
    stub.Put(pb.PutRequest(ref=model, blobs=blobs))

    assert list(stub.Get(pb.GetRequest(ref=model)).blobs) == blobs
    assert [blob.spec for blob in calls.manifest(stub, model).blobs] == specs


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        ("float32", [2, 3], 23),
        ("float32", [], 0),
        ("float32", [1 << 32, 1 << 32], 0),
        ("float32", [1 << 62], 0),
        ("float4_e2m1fn", [3], 2),
        ("string", [2], 1),
        ("float33", [1], 4),
    ],
)
def test_an_invalid_tensor_is_named_and_not_stored(stub, model, dtype, shape, size):
    spec = pb.BlobSpec(name="culprit", dtype=dtype, shape=shape)
    with fails("INVALID_ARGUMENT", "INVALID_TENSOR") as failure:
        stub.Put(pb.PutRequest(ref=model, blobs=[pb.Blob(spec=spec, data=bytes(size))]))
    assert "culprit" in failure.message
    calls.assert_absent(stub, model)


def test_a_wrong_checksum_is_refused(stub, model):
    request = put_request(model, {"w": floats(4)})
    request.blobs[0].xxh3 = calls.xxh3(request.blobs[0].data) ^ 1
    with fails("DATA_LOSS", "CHECKSUM_MISMATCH"):
        stub.Put(request)
    calls.assert_absent(stub, model)


def test_a_key_makes_a_put_happen_once(stub, model):
    first = put_number(stub, model, 1, idempotency_key=model)
    assert put_number(stub, model, 1, idempotency_key=model) == first
    with fails("ALREADY_EXISTS", "KEY_REUSED"):
        put_number(stub, model, 2, idempotency_key=model)
    assert calls.resolve(stub, model).number == 1


def test_concurrent_puts_get_a_number_each(stub, model):
    with ThreadPoolExecutor(16) as pool:
        versions = list(pool.map(lambda n: put_number(stub, model, n), range(200)))
    assert sorted(v.number for v in versions) == list(range(1, 201))
    assert [get_number(stub, v.ref) for v in versions] == list(range(200))


def test_a_batch_answers_in_order(stub, namespace):
    arrays = {f"{namespace}/m{i}": floats(8, seed=i) for i in range(20)}
    puts = [put_request(ref, {"w": array}) for ref, array in arrays.items()]
    made = stub.BatchPut(pb.BatchPutRequest(puts=puts)).results
    assert [result.version.model for result in made] == list(arrays)

    gets = [pb.GetRequest(ref=ref) for ref in arrays]
    got = stub.BatchGet(pb.BatchGetRequest(gets=gets)).results
    assert [r.blobs[0].data for r in got] == [a.tobytes() for a in arrays.values()]


def test_a_batch_is_all_or_nothing(stub, model):
    put_number(stub, f"{model}-old", 1, idempotency_key=model)
    fine = put_request(model, {"w": floats(4)})
    clash = put_request(f"{model}-old", {"w": floats(4)}, idempotency_key=model)
    with fails("ALREADY_EXISTS", "KEY_REUSED"):
        stub.BatchPut(pb.BatchPutRequest(puts=[fine, clash]))
    calls.assert_absent(stub, model)

    gets = [pb.GetRequest(ref=f"{model}-old"), pb.GetRequest(ref=model)]
    with fails("NOT_FOUND", "VERSION_NOT_FOUND"):
        stub.BatchGet(pb.BatchGetRequest(gets=gets))


def test_an_answer_too_large_for_one_message_says_so(stub, model):
    array = np.zeros(5 * MIB, np.uint8)
    version = calls.upload(stub, model, arrays={"w": array})
    with fails("OUT_OF_RANGE", "TOO_LARGE_FOR_UNARY"):
        calls.get(stub, model)

    answer = stub.Get(pb.GetRequest(ref=model, allow_too_large=True))
    assert (answer.too_large, answer.version, len(answer.blobs)) == (True, version, 0)
    tail = calls.get(stub, model, blobs=[calls.selector("w", slice(-3, None))])
    assert_same(tail["w"], array[-3:])


def test_a_repeated_get_follows_every_change_to_its_ref(stub, model):
    def expect(newest, tagged):
        # The first of each pair resolves the ref, and the second may remember it.
        for _ in range(2):
            assert get_number(stub, model) == newest
            assert get_number(stub, f"{model}:prod") == tagged

    put_number(stub, f"{model}:prod", 1)
    expect(1, 1)
    put_number(stub, model, 2)
    expect(2, 1)
    stub.SetTag(pb.SetTagRequest(ref=f"{model}@2", tag="prod"))
    expect(2, 2)
    stub.UndoTag(pb.UndoTagRequest(ref=f"{model}:prod"))
    expect(2, 1)
    assert get_number(stub, f"{model}@2") == 2
    stub.Delete(pb.DeleteRequest(ref=f"{model}@2"))
    expect(1, 1)
    with fails("NOT_FOUND", "VERSION_NOT_FOUND"):
        get_number(stub, f"{model}@2")
    stub.Restore(pb.RestoreRequest(ref=f"{model}@2"))
    expect(2, 1)
    stub.DeleteTag(pb.DeleteTagRequest(ref=f"{model}:prod"))
    with fails("NOT_FOUND", "TAG_NOT_FOUND"):
        get_number(stub, f"{model}:prod")


def test_a_repeated_get_never_serves_an_expired_version(stub, model):
    put_number(stub, model, 1)
    put_number(stub, model, 2, options={"ttl": {"nanos": 300_000_000}})

    def has_expired():
        listed = stub.ListVersions(pb.ListVersionsRequest(model=model)).versions
        assert get_number(stub, model) <= listed[0].number
        return listed[0].number == 1

    wait_until(has_expired, "the version has expired")


def test_a_get_is_never_older_than_a_list_that_came_before(stub, model):
    put_number(stub, model, 1)
    request = pb.ListVersionsRequest(model=model, page_size=1)
    with ThreadPoolExecutor(1) as pool:
        puts = [pool.submit(put_number, stub, model, n) for n in range(2, 300)]
        while not puts[-1].done():
            listed = stub.ListVersions(request).versions[0].number
            assert get_number(stub, model) >= listed

"""Arrays of other frameworks on the host, in and out."""

import gc

import ml_dtypes
import numpy as np
import pytest
import torch

import tensorkeep
from producers import PADDED, READ_ONLY, LegacyProducer, Producer, inspect
from support import assert_same, random_bytes

INT32 = (0, 32, 1)
TYPES = {
    "bool": (6, 8),
    "int64": (0, 64),
    "uint16": (1, 16),
    "float16": (2, 16),
    "bfloat16": (4, 16),
    "complex128": (5, 128),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
    "float6_e2m3fn": (15, 6),
    "float6_e3m2fn": (16, 6),
    "float4_e2m1fn": (17, 4),
}


@pytest.fixture
def numbers():
    return np.arange(24, dtype=np.int32)


@pytest.mark.parametrize("name", TYPES)
def test_each_type_code_goes_in_and_out(client, ref, name):
    code, bits = TYPES[name]
    raw = random_bytes(bits)
    client.put(ref, Producer(raw, (code, bits, 1), (2, 4)))

    array = client.get(ref, framework="dlpack")

    assert (array.dtype, array.shape, array.nbytes) == (name, (2, 4), bits)
    exported = inspect(array).tensor
    assert (exported.code, exported.bits, exported.lanes) == (code, bits, 1)
    assert_same(np.from_dlpack(Producer(array, (1, 8, 1), (bits,))), raw)


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize(
    ("shape", "strides", "first"),
    [
        ((4, 6), None, 0),
        ((2, 1, 6), (6, 99, 1), 3),
        ((6, 4), (1, 6), 0),
        ((4, 3), (-6, 2), 18),
        ((), None, 5),
        ((0, 3), (1, 7), 0),
    ],
)
def test_strides_and_offsets(client, ref, numbers, kind, shape, strides, first):
    def seen(memory):
        steps = strides and [4 * s for s in strides]
        return np.ndarray(shape, np.int32, memory, 4 * first, steps)

    source = kind(numbers, INT32, shape, strides, 4 * first)
    client.put(ref, source)
    assert_same(client.get(ref), seen(numbers))
    assert source.deletions == len(source.exports) == 1

    filled, expected = np.full(24, -1, np.int32), np.full(24, -1, np.int32)
    seen(expected)[...] = seen(numbers)
    client.load_into(ref, {"value": kind(filled, INT32, shape, strides, 4 * first)})
    assert_same(filled, expected)


def test_lanes_and_padding(client, ref, numbers):
    client.put(ref, Producer(numbers, (0, 32, 4), (3,), (2,)))
    assert_same(client.get(ref), numbers.reshape(6, 4)[::2])

    codes = np.arange(8, dtype=np.uint8)
    narrow = codes.view(ml_dtypes.float4_e2m1fn).reshape(2, 4)
    client.put(ref, Producer(codes[::2] | codes[1::2] << 4, (17, 4, 2), (2, 2)))
    assert_same(client.get(ref), narrow)
    client.put(ref, Producer(codes, (17, 4, 1), (2, 4), flags=PADDED))
    assert_same(client.get(ref), narrow)

    filled = np.zeros(8, np.uint8)
    target = Producer(filled, (17, 4, 1), (2, 4), flags=PADDED)
    client.load_into(ref, {"value": target})
    assert_same(filled, codes)


def test_a_destination_of_another_dtype(client, ref, numbers):
    client.put(ref, numbers)
    filled = np.zeros(24, np.float64)
    client.load_into(ref, {"value": Producer(filled, (2, 64, 1), (24,))})
    assert_same(filled, numbers.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "message"),
    [
        ((7, 8, 1), (2,), {}, "float8_e3m4"),
        ((0, 4, 1), (2,), {}, "int4"),
        ((99, 8, 1), (2,), {}, "code 99"),
        ((17, 4, 1), (3,), {}, "whole bytes"),
        (INT32, (-1,), {}, "malformed"),
        (INT32, (1,) * 65, {}, "rank 65"),
        (INT32, (2,), {"version": (2, 0)}, "DLPack 2.0"),
        (INT32, (2,), {"device": (8, 0)}, "device type 8"),
    ],
)
def test_refusals(client, ref, numbers, dtype, shape, options, message):
    producer = Producer(numbers, dtype, shape, **options)
    with pytest.raises(tensorkeep.Error, match=message):
        client.put(ref, producer)
    gc.collect()
    assert producer.deletions == 1


def test_a_read_only_producer_is_read_but_not_written(client, ref, numbers):
    producer = Producer(numbers, INT32, (24,), flags=READ_ONLY)
    client.put(ref, producer)
    assert_same(client.get(ref), numbers)
    with pytest.raises(tensorkeep.InvalidRequestError, match="read-only"):
        client.load_into(ref, {"value": producer})


def test_another_device_is_asked_for_a_copy_on_the_host(client, ref, numbers):
    class Elsewhere:
        def __dlpack_device__(self):
            return 8, 0

        def __dlpack__(self, *, dl_device, **options):
            assert dl_device == (1, 0)
            return numbers.__dlpack__(**options)

    client.put(ref, Elsewhere())
    assert_same(client.get(ref), numbers)


def test_consumers_share_the_memory_and_keep_it(client, ref):
    values = random_bytes(1 << 20)
    client.put(ref, values)
    array = client.get(ref, framework="dlpack")
    assert repr(array) == "DLPackArray(dtype='uint8', shape=(1048576,), device='cpu')"

    versioned, copy = np.from_dlpack(array), np.from_dlpack(array, copy=True)
    legacy = torch.from_dlpack(array.__dlpack__())
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(2, 0))
    del array
    gc.collect()

    legacy.zero_()
    assert not versioned.any()
    assert_same(copy, values)

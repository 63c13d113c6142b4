"""Mapping the server's memory on the host."""

import gc

import numpy as np
import pytest
import torch

import tensorkeep
from support import MIB, assert_same, random_bytes, wait_until

WEIGHT = random_bytes(2 * MIB)


def leases(client, version):
    residents = client.stats().residents
    return sum(r.lease_count for r in residents if r.ref == version.ref)


def test_it_gives_what_load_gives(client, ref):
    state = {
        "model": {"w": torch.ones(3, dtype=torch.bfloat16), "none": torch.ones(0)},
        "numpy": [WEIGHT, np.float32(1), np.array([b"a"])],
        "step": 4,
    }
    client.save(ref, state)
    assert_same(client.attach(ref), state)


def test_numpy_cannot_write_and_a_write_by_torch_is_private(client, ref):
    client.put(ref, WEIGHT)
    array = client.attach(ref)["value"]
    tensor = client.attach(ref, framework="torch")["value"]
    other = np.from_dlpack(client.attach(ref, framework="dlpack")["value"])

    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    assert not other.flags.writeable
    tensor.zero_()

    assert not tensor.any()
    assert_same([array, other, client.get(ref)], [WEIGHT] * 3)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_any_view_keeps_the_lease(client, ref, framework):
    version = client.save(ref, {"a": WEIGHT, "b": WEIGHT[:9]})
    view = client.attach(ref, framework=framework)["a"][5:]
    gc.collect()
    assert leases(client, version) == 1

    del view
    wait_until(lambda: leases(client, version) == 0, "the lease ends")


def test_arrays_outlive_the_version_the_client_and_the_server(own_server, ref):
    with tensorkeep.Client(own_server.address) as client:
        version = client.put(ref, WEIGHT)
        array = client.attach(ref)["value"]
        client.delete(version, purge=True)
    own_server.kill()
    assert_same(array, WEIGHT)


def test_it_makes_no_copy(server, client, ref):
    client.put(ref, np.ones(64 * MIB, np.uint8))
    code = """
        def private_kib():
            lines = open("/proc/self/status")
            return next(int(x.split()[1]) for x in lines if x.startswith("RssAnon"))

        client.resolve(ref)
        before = private_kib()
        array = client.attach(ref)["value"]
        print(array.min(), private_kib() - before)
        """
    least, growth_kib = map(int, server.run(code, ref)[0].split())
    assert least == 1
    assert growth_kib < 16 * 1024

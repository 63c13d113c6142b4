"""Patches, live modules, casts, and what the server works out about versions."""

import logging
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorkeep

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from relay import Relay

MIB = 1 << 20
PATIENCE = 60
TARGETS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
EIGHT_BITS = ["e5m2", "e4m3fn", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]


def network(seed=0, width=1024):
    torch.manual_seed(seed)
    layers = torch.nn.Linear(width, 1024), torch.nn.Linear(1024, 1024)
    return torch.nn.Sequential(*layers).bfloat16()


def train(module):
    """Moves a twentieth of the first layer by one step."""
    bits = module[0].weight.data.view(torch.int16)
    bits += torch.rand(bits.shape) < 0.05
    return module


def same(a, b):
    pairs = zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    return all(torch.equal(x, y) for x, y in pairs)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.fixture
def counted(server):
    """A client, and a function that gives the bytes since it was last called."""
    with Relay(server.address, float("inf")) as relay:

        def moved():
            count, relay.forwarded = relay.forwarded, 0
            return count

        yield tensorkeep.Client(relay.address), moved


def test_a_save_skips_what_the_namespace_has(counted, ref):
    client, moved = counted
    module = network()
    client.save(ref, module)
    assert moved() > 4 * MIB
    client.save(f"{ref}-tuned", train(module), base=ref)
    assert moved() < 2.1 * MIB
    with pytest.raises(tensorkeep.NotFoundError, match="base"):
        client.save(ref, module, base=f"{ref}-typo")


def test_a_patch_spans_any_gap_and_mends_what_was_not_held(counted, ref):
    client, moved = counted
    module, target = network(), network()
    versions = [client.save(ref, module)]
    versions += [client.save(ref, train(module)) for _ in range(3)]
    moved()
    client.load_into(ref, target, held=versions[0])
    assert moved() < 0.15 * MIB
    assert same(target, module)

    client.load_into(versions[0], target, held=versions[3])
    target[0].weight.data[0, 0] = target[1].weight.data[-1, -1] = 7
    moved()
    client.load_into(ref, target, held=versions[0])
    assert 2 * MIB < moved() < 2.2 * MIB
    assert same(target, module)

    for held in versions[1], f"{ref}@99", client.save(f"{ref}-other", network(1, 8)):
        target = network(2)
        client.load_into(ref, target, held=held)
        assert same(target, module)


def test_a_live_module_changes_only_when_it_is_told_to(client, counted, ref):
    follower, moved = counted
    module, served, prod = network(), network(1), f"{ref}:prod"
    first = client.save(prod, {"model": module.state_dict(), "step": 1})
    with follower.follow(prod, served, prefix="model.") as live:
        assert (live.version, live.swap()) == (first, None)
        assert same(served, module)
        moved()
        second = client.save(prod, {"model": train(module).state_dict(), "step": 2})
        until(lambda: live._staged)
        assert same(served, network())
        assert live.swap() == live.version == second
        assert same(served, module)
        assert moved() < 0.1 * MIB

        client.undo_tag(prod)
        assert live.swap(wait=PATIENCE) == first
        assert same(served, network())
    with pytest.raises(tensorkeep.InvalidRequestError, match="no longer"):
        live.swap()


def test_a_version_that_was_taken_back_is_not_swapped_in(client, ref):
    module, prod = network(), f"{ref}:prod"
    client.save(prod, module)
    with client.follow(prod, network(1)) as live:
        client.save(prod, train(module))
        until(lambda: live._staged)
        client.undo_tag(prod)
        until(lambda: not live._staged)
        assert live.swap() is None


def test_nor_is_one_that_was_taken_back_while_it_was_staged(client, ref):
    module, prod = network(), f"{ref}:prod"
    client.save(prod, module)
    with client.follow(prod, network(1)) as live:
        stage, swaps = live._stage, []

        def stage_and_undo(*args):
            stage(*args)
            client.undo_tag(prod)
            swaps.append(live.swap())

        live._stage = stage_and_undo
        client.save(prod, train(module))
        until(lambda: swaps)
        assert live.swap(wait=1) is None


def test_a_version_that_does_not_fit_is_reported_and_passed_over(client, ref, caplog):
    client.save(ref, network())
    served = network(1)
    with caplog.at_level(logging.WARNING), client.follow(ref, served) as live:
        client.save(ref, network(0, 8))
        assert isinstance(until(lambda: live.error), tensorkeep.MismatchError)
        assert live.swap() is None
        assert same(served, network())
        good = client.save(ref, network(2).float())
        assert live.swap(wait=PATIENCE) == good
        assert same(served, network(2))
        until(lambda: live.error is None)
    assert "is stored with shape" in caplog.text
    with pytest.raises(tensorkeep.InvalidNameError, match="never changes"):
        client.follow(f"{ref}@1", served)


def test_following_outlasts_a_broken_connection(server, client, ref):
    target = {"w": np.zeros(3)}
    client.save(ref, {"w": np.ones(3)})
    with (
        Relay(server.address, float("inf")) as relay,
        tensorkeep.Client(relay.address).follow(ref, target) as live,
    ):
        relay.cut()
        client.save(ref, {"w": np.full(3, 2.0)})
        assert live.swap(wait=PATIENCE).number == 2
    assert target["w"].tolist() == [2, 2, 2]


def test_watch_goes_on_from_a_cursor(client, ref):
    start = next(client.watch(ref))
    assert (start.current, start.commits) == (None, ())
    version = client.put(f"{ref}:prod", np.ones(1))
    watching = client.watch(ref, after=start.cursor, timeout=1)
    changes = next(watching)
    assert (changes.commits, changes.current) == ((version,), version)
    assert changes.moves == tuple(client.tag_history(f"{ref}:prod"))
    with pytest.raises(tensorkeep.DeadlineExceededError):
        next(watching)


def hard_values():
    """Every small float, and the ties and near-ties between the 16-bit ones."""
    every = torch.arange(-(2**15), 2**15).to(torch.int16)
    values = {str(t): every.view(t) for t in TARGETS[:2]}
    for name in EIGHT_BITS:
        dtype = getattr(torch, f"float8_{name}")
        values[name] = torch.arange(256).to(torch.uint8).view(dtype)
    rising = [every[2**15 :].view(t).double() for t in TARGETS[:2]]
    ties = torch.cat([(v[1:] + v[:-1]) / 2 for v in rising] + [torch.tensor([65520.0])])
    near = torch.cat(
        [ties * (1 + e) for e in (0, 2**-22, -(2**-22), 2**-40, -(2**-40))]
    )
    generator = torch.Generator().manual_seed(1)
    bits = torch.randint(-(2**62), 2**62, [200_000], generator=generator) * 2 + 1
    values["float64"] = torch.cat([near, -near, bits.view(torch.float64)])
    values["float32"] = torch.cat([near.float(), bits.view(torch.float32)])
    return values


@pytest.mark.parametrize("dtype", TARGETS, ids=str)
def test_a_cast_rounds_as_torch_does(client, ref, dtype):
    values = hard_values()
    client.save(ref, values | {"steps": torch.arange(3), "lr": 0.1})
    loaded = client.load(ref, dtype=dtype)
    assert (loaded["steps"].dtype, loaded["lr"]) == (torch.int64, 0.1)
    for name, value in values.items():
        actual, expected = loaded[name], value.to(dtype)
        assert torch.equal(actual.isnan(), expected.isnan()), name
        numbers = ~expected.isnan()
        actual, expected = (t[numbers].view(torch.uint8) for t in (actual, expected))
        assert torch.equal(actual, expected), name


def test_a_dtype_is_named_in_any_usual_way(client, ref, tmp_path):
    client.put(ref, np.arange(3.0))
    for dtype in "float16", np.float16, np.dtype("f2"), torch.half:
        assert client.get(ref, dtype=dtype).dtype == np.float16
    wide = client.pull(ref, tmp_path).files[0].nbytes
    assert client.pull(ref, tmp_path, dtype="float16").files[0].nbytes == wide - 18
    with pytest.raises(tensorkeep.InvalidRequestError, match="int32"):
        client.load(ref, dtype=torch.int32)


def test_diff_stats_and_finite_tags(client, ref):
    first = client.save(ref, {"w": np.array([1.0, 2, 3]), "old": np.ones(1)})
    second = client.save(ref, {"w": np.array([1.0, 2.5, np.nan])}, files={"a": "x"})
    diff = client.diff(first, second)
    assert (diff.before, diff.after, diff.files) == (first, second, {"a": "added"})
    assert diff.blobs["old"].shapes == ((1,), None)
    assert diff.blobs["w"] == tensorkeep.BlobDiff(
        "w", "changed", ("float64",) * 2, ((3,), (3,)), 3, 2, 1, 0.5
    )
    assert client.blob_stats(ref) == {
        "w": tensorkeep.BlobStats("w", 1, 2.5, 1.75, 1, 0)
    }
    assert client.tag(first, "prod", require_finite=True).to_version == 1
    with pytest.raises(tensorkeep.InvalidRequestError, match="1 NaN"):
        client.tag(ref, "prod", require_finite=True)
    assert client.tags(ref) == {"prod": 1}

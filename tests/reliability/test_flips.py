"""One flipped bit in a data folder, with a fresh server and cache each time."""

import collections
import contextlib
import random
import re
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import calls
import ways
from audit import catalog_of
from catalogs import PAGE, run_sql
from harness import BIN, ENV, Server, run
from ledger import reason_of
from samples import noise, safetensors_file
from story import NO_UPKEEP
from stubs import pb

REF = "proof/model@1"
FLAGS = ("--grace", "0s", *NO_UPKEEP)


def matrix(rows, seed):
    return np.frombuffer(noise(4 * rows, seed), np.uint8).reshape(rows, 4)


def flip(path, offset, bit):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def copy_of(server, folder):
    """A server that is not started yet. The copy lacks the ballast, which is large."""
    shutil.rmtree(folder, ignore_errors=True)
    ignore = shutil.ignore_patterns("ballast")
    shutil.copytree(server.data_dir, folder / "data", ignore=ignore)
    return contextlib.closing(Server(folder, *FLAGS))


def everything(parts):
    whole = collections.defaultdict(bytes)
    for name, offset, data in parts:
        assert offset == len(whole[name])
        whole[name] += data
    return dict(whole)


def read_checked(way, stub, right):
    """Gives the reason of the error, if there is one. No byte may be wrong."""
    size = 0
    try:
        for name, offset, data in way(stub, REF):
            same = data == right[name][offset : offset + len(data)]
            assert same, f"{way.__name__} gave wrong bytes"
            size += len(data)
    except grpc.RpcError as error:
        return reason_of(error) or error.code().name
    assert size == sum(map(len, right.values())), f"{way.__name__} ended early"
    return None


class Specimen:
    """A stopped server whose one pack has REF's chunks, and one of proof/spare's."""

    def __init__(self, folder, rows, spare_rows):
        self.arrays = {"a": matrix(4, seed=1), "b": matrix(rows, seed=2)}
        self.files = {"w.safetensors": safetensors_file(self.arrays)}
        self.server = Server(folder / "server", *FLAGS)
        with contextlib.closing(self.server):
            self._fill(self.server.start().stub, matrix(spare_rows, seed=3))
            with catalog_of(self.server) as query:
                self._places = query(
                    "SELECT pack_offset, c.size, v.model = 'proof/spare' FROM chunks c "
                    "JOIN holds ON chunk = c.id JOIN versions v ON v.id = held_by "
                    "WHERE pack <> 0"
                )
            self.server.stop()
        (self.pack,) = self.server.data_dir.glob("packs/*.pack")
        with copy_of(self.server, folder / "sound") as sound:
            stub = sound.start().stub
            self.right = {way: everything(way(stub, REF)) for way in ways.WAYS}
        assert self.right[ways.files] == self.files
        assert self.right[ways.get] == {n: a.tobytes() for n, a in self.arrays.items()}

    def _fill(self, stub, spare):
        # A small write makes no pack, but a repack of a large one can be small.
        file = self.files["w.safetensors"]
        header = np.frombuffer(file[: 8 + struct.unpack_from("<Q", file)[0]], np.uint8)
        first = {"header": header, "spare": spare, **self.arrays}
        first["filler"] = matrix(70_000, seed=4)
        upload = calls.begin(stub, "proof/first", arrays=first)
        pieces = [pb.Piece(blob=name, data=a.tobytes()) for name, a in first.items()]
        calls.write(stub, upload, pieces)
        calls.commit(stub, upload)
        calls.upload(stub, "proof/model", self.files)
        calls.put(stub, "proof/spare", {"spare": spare})
        stub.Delete(pb.DeleteRequest(ref="proof/first@1", purge=True))
        stub.Collect(pb.CollectRequest())

    def regions(self):
        """The offsets of the pack's bytes, by what they are."""
        data = self.pack.read_bytes()
        footer = len(data) - 24
        index = footer - struct.unpack_from("<Q", data, footer)[0]
        regions = {"chunks": [], "a dying chunk": []}
        for offset, size, is_spare in self._places:
            regions["a dying chunk" if is_spare else "chunks"] += range(
                offset, offset + size
            )
        regions["padding"] = sorted(set(range(index)).difference(*regions.values()))
        regions["index"] = range(index, footer)
        regions["footer"] = range(footer, len(data))
        return {name: offsets for name, offsets in regions.items() if offsets}


def check_flip_in_pack(specimen, server, region, first_way):
    """The first way meets the damage itself, and the others a mark of it too."""
    stub = server.start().stub
    order = ways.WAYS[first_way:] + ways.WAYS[:first_way]
    reasons = {way: read_checked(way, stub, specimen.right[way]) for way in order}
    damaged = [damage.ref for damage in stub.Verify(pb.VerifyRequest()).damage]
    if region != "chunks":
        assert set(reasons.values()) == {None}
        assert damaged == []
        return
    # A way that does not need the damaged chunk succeeds.
    assert set(reasons.values()) <= {None, "DAMAGED_DATA"}
    assert reasons[ways.files] == reasons[ways.repack] == "DAMAGED_DATA"
    assert REF in damaged
    calls.upload(stub, "proof/again", specimen.files)
    assert calls.read_files(stub, REF) == specimen.files


# Only a chunk of 256 KiB is written directly, and so has padding before it.
@pytest.mark.parametrize("shape", [(8, 4), (65_536, 950)], ids=["small", "padded"])
def test_a_flip_in_a_pack(tmp_path, shape, full, seed, report):
    rng = random.Random(seed)
    specimen = Specimen(tmp_path, *shape)
    regions = specimen.regions()
    assert ("padding" in regions) == (shape[0] > 8)
    for region, offsets in regions.items():
        if not full:
            chosen = rng.sample(offsets, len(ways.WAYS) if region == "chunks" else 1)
        elif len(offsets) > 500:
            chosen = [offsets[0], *rng.sample(offsets[1:-1], 98), offsets[-1]]
        else:
            chosen = offsets
        for turn, offset in enumerate(chosen):
            with copy_of(specimen.server, tmp_path / "flipped") as server:
                pack = server.data_dir / "packs" / specimen.pack.name
                flip(pack, offset, rng.randrange(8))
                try:
                    check_flip_in_pack(specimen, server, region, turn % len(ways.WAYS))
                except AssertionError as error:
                    raise AssertionError(f"at offset {offset}, in {region}") from error
        report(region, f"{len(chosen)} of {len(offsets)} bytes")


@pytest.mark.parametrize("damage", ["AFlippedBit", "EveryPageZeroed"])
def test_damage_to_the_catalog_in_one_process(damage, full, seed, report):
    """Runs tests/storage/flips_test.cc, which needs no server for each trial."""
    if not full:
        pytest.skip("CTest runs the short form")

    def run_batch(batch):
        settings = {"FLIPS": 500, "SEED": 10 * seed + batch}
        result = run(
            [BIN / "storage_test", f"--gtest_filter=SqliteFlipsTest.{damage}"],
            env=ENV | {f"TENSORKEEP_TEST_{k}": str(v) for k, v in settings.items()},
        )
        assert result.returncode == 0, result.stdout[-4000:]
        return result.stdout

    with ThreadPoolExecutor(2) as pool:
        text = "".join(pool.map(run_batch, range(10 if damage == "AFlippedBit" else 1)))
    counts = collections.Counter()
    for outcome, count in re.findall(r"figure: (.*): (\d+)", text):
        counts[outcome] += int(count)
    assert counts
    report("outcomes", dict(counts))


def questions():
    """Requests by name, each with its method."""
    model = "proof/model"
    asked = {
        "models": ("ListModels", pb.ListModelsRequest(prefix="proof/")),
        "versions": ("ListVersions", pb.ListVersionsRequest(model=model)),
        "tags": ("ListTags", pb.ListTagsRequest(model=model)),
        "newest": ("Get", pb.GetRequest(ref=model)),
    }
    for number in range(1, 9):
        for ref in (f"{model}@{number}", f"{model}:t{number}"):
            asked[ref] = "Get", pb.GetRequest(ref=ref)
    return asked


def unless_damaged(method, request):
    """The answer, or None for DATA_LOSS."""
    try:
        return method(request)
    except grpc.RpcError as error:
        if reason_of(error) != "DAMAGED_DATA":
            raise
        return None


def ask(stub):
    return {
        name: unless_damaged(getattr(stub, method), request)
        for name, (method, request) in questions().items()
    }


@pytest.fixture(scope="module")
def catalogued(tmp_path_factory):
    """A stopped server with eight versions and some garbage, and its answers."""
    server = Server(tmp_path_factory.mktemp("catalogued"), *FLAGS)
    with contextlib.closing(server):
        stub = server.start().stub
        for number in range(1, 9):
            array = matrix(8 if number % 2 else 70_000, seed=number)
            for ref in (f"proof/model:t{number}", "proof/twin", "other/emptied"):
                calls.put(stub, ref, {"w": array})
        for model in ("proof/twin", "other/emptied"):
            stub.Delete(pb.DeleteRequest(ref=model, all=True, purge=True))
        right = ask(stub)
        assert all(right.values())
        server.stop()
    return server, right


def count_refusals(stub, right):
    """No answer may be wrong."""
    answers = ask(stub)
    wrong = [name for name in right if answers[name] not in (None, right[name])]
    assert not wrong
    return list(answers.values()).count(None)


def use_damaged(server, right):
    """Collects, writes, reads and verifies, and says what came of it."""
    try:
        stub = server.start().stub
    except AssertionError:
        assert server.process.poll() == 1, server.log()
        assert "--recover" in server.log()
        server.process = None
        return "it did not open"
    opened = "\ntensorkeep_catalog_damaged 0\n" in server.metrics()
    collected = unless_damaged(stub.Collect, pb.CollectRequest())
    blob = pb.Blob(spec={"name": "b", "kind": "BLOB_KIND_BYTES"}, data=b"next")
    put = unless_damaged(stub.Put, pb.PutRequest(ref="other/emptied", blobs=[blob]))
    assert put is None or put.version.number == 9
    met = count_refusals(stub, right) > 0 or collected is None or put is None
    reported = stub.Verify(pb.VerifyRequest()).damage_count > 0
    assert reported or not met
    assert f"\ntensorkeep_ready {int(not reported)}\n" in server.metrics()
    server.stop()
    if not opened:
        return "it did not open"
    if met:
        return "a call failed, and verify reported it"
    return "only verify met it" if reported else "it was in a free page"


def check_damaged_page(catalogued, folder, start, page):
    """`page` takes the place of the one that starts at `start`."""
    original, right = catalogued
    with copy_of(original, folder) as server:
        path = server.data_dir / "catalog.sqlite"
        sound = path.read_bytes()
        path.write_bytes(sound[:start] + page + sound[start + PAGE :])
        outcome = use_damaged(server, right)

        # With the page mended, all must be there.
        data = bytearray(path.read_bytes())
        if data[start : start + PAGE] == page:
            data[start : start + PAGE] = sound[start : start + PAGE]
            path.write_bytes(data)
        assert count_refusals(server.start().stub, right) == 0
    return outcome


def test_a_flip_in_the_catalog(catalogued, tmp_path, full, seed, report):
    rng = random.Random(seed)
    data = (catalogued[0].data_dir / "catalog.sqlite").read_bytes()
    # Most of a small catalog is unused, and zero.
    used = [offset for offset, byte in enumerate(data) if byte]
    outcomes = collections.Counter()
    for offset in rng.sample(used, 200 if full else 8):
        start = offset - offset % PAGE
        page = bytearray(data[start : start + PAGE])
        page[offset - start] ^= 1 << rng.randrange(8)
        outcomes[check_damaged_page(catalogued, tmp_path / "s", start, page)] += 1
    report("outcomes", dict(outcomes))


def test_a_zeroed_page_of_the_catalog(catalogued, tmp_path, full, seed, report):
    starts = range(0, (catalogued[0].data_dir / "catalog.sqlite").stat().st_size, PAGE)
    outcomes = collections.Counter(
        check_damaged_page(catalogued, tmp_path / "s", start, bytes(PAGE))
        for start in (starts if full else random.Random(seed).sample(starts, 4))
    )
    report("outcomes", dict(outcomes))


@pytest.mark.parametrize("other", [1, 5], ids=["cached", "not cached"])
def test_a_version_never_gets_the_manifest_of_another(catalogued, tmp_path, other):
    original, right = catalogued
    with copy_of(original, tmp_path / "changed") as server:
        run_sql(
            server.data_dir / "catalog.sqlite",
            "UPDATE versions SET id = (SELECT id FROM versions WHERE number = ? "
            "AND model = 'proof/model') WHERE number = 3 AND model = 'proof/model'",
            [other],
        )
        assert count_refusals(server.start().stub, right) == 2

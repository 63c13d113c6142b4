"""What the catalog is asked: in batches, and with no namespace in another's way."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash

import calls
from harness import Server, wait_until
from replicas import metric
from samples import MIB, floats, noise, safetensors_file, write_folder
from stubs import pb

QUIET = ("--scrub-interval=off", "--collect-interval=1h", "--journal-interval=1h")


@pytest.fixture(params=["s3", "folder"])
def server(request, cluster):
    """With its packs in either place."""
    if request.param == "s3":
        yield cluster.add(*QUIET)
        return
    server = Server(cluster.folder / "node", "--catalog", cluster.catalog, *QUIET)
    with contextlib.closing(server):
        yield server.start()


def round_trips(server, *command):
    before = metric(server, "catalog_round_trips_total")
    server.cli(*command)
    return metric(server, "catalog_round_trips_total") - before


@pytest.mark.parametrize("layout", ["one file", "a file each"])
def test_many_small_tensors_take_few_round_trips(server, tmp_path, layout):
    tensors = {f"t{i}": floats(384, seed=i) for i in range(2000)}
    files = {"model.safetensors": safetensors_file(tensors)}
    if layout == "a file each":
        files = {f"{name}.bin": array.tobytes() for name, array in tensors.items()}
    folder = write_folder(tmp_path / "in", files)
    assert round_trips(server, "push", folder, "m") < 200
    assert round_trips(server, "push", folder, "again") < 200
    assert round_trips(server, "pull", "m", tmp_path / "out") < 200
    assert {p.name: p.read_bytes() for p in (tmp_path / "out").glob("[!.]*")} == files
    server.cli("rm", "m", "--all", "--purge")
    server.cli("rm", "again", "--all", "--purge")
    assert round_trips(server, "gc") < 300
    assert calls.stats(server.stub).store.chunk_count == 0


def test_bulk_bytes_take_far_fewer_round_trips_than_chunks(server, tmp_path):
    spent = []
    for size in (32, 224):
        folder = write_folder(tmp_path / str(size), {"f": noise(size * MIB, size)})
        spent.append(round_trips(server, "push", folder, "m"))
    assert spent[1] - spent[0] < 96


def test_a_namespace_that_is_stuck_holds_up_no_other(cluster):
    server = cluster.add("--catalog-connections=4", *QUIET)
    key = int.from_bytes(xxhash.xxh3_64_digest(b"stuck"), "big", signed=True)
    psql = [cluster.postgres.program("psql"), "-Xq", cluster.catalog]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND "
    locks += f"objid = {key & 0xFFFFFFFF}"
    with ThreadPoolExecutor(8) as pool, subprocess.Popen(psql, **pipes) as holder:
        holder.stdin.write(f"SELECT pg_advisory_lock({key});\n".encode())
        holder.stdin.flush()
        wait_until(lambda: cluster.sql(locks) == "1", "the namespace is locked")
        stuck = [
            pool.submit(calls.upload, server.stub, "stuck/m", {"f": bytes([n])})
            for n in range(8)
        ]
        wait_until(lambda: cluster.sql(locks) == "2", "a write waits for it")
        calls.put_number(server.stub, "free/m:prod", 1)
        calls.upload(server.stub, "free/m", {"f": noise(MIB)})
        server.cli("rm", "free/m@2", "--purge")
        assert server.stub.Collect(pb.CollectRequest()).purged_version_count == 1
        assert not any(upload.done() for upload in stuck)
    assert sorted(upload.result().number for upload in stuck) == list(range(1, 9))

"""Any replica serves any call."""

import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import calls
from certificates import Authority
from harness import BIN, Server, run, wait_until
from replicas import metric
from samples import (
    MIB,
    assert_same,
    coarse,
    floats,
    folder_hashes,
    hashes,
    noise,
    sharded_files,
    tuned,
    weights,
    write_folder,
)
from stubs import ROOT, pb


def test_replicas_that_start_together_make_one_store(
    make_cluster, postgres, each_s3, tmp_path
):
    cluster = make_cluster(postgres, each_s3)
    replicas = cluster.start(6)
    stores = [calls.stats(replica.stub).store for replica in replicas]
    assert len({store.id for store in stores}) == 1
    assert not any(store.collection_held for store in stores)

    files = sharded_files(weights()) | {"big.bin": noise(40 * MIB)}
    cluster.cli("push", write_folder(tmp_path / "in", files), "team/net:prod")
    cluster.cli("pull", "team/net:prod", tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == hashes(files)
    cluster.cli("verify")
    kept = {path.name for replica in replicas for path in replica.data_dir.iterdir()}
    assert kept == {"chunk-cache", "chunk-cache.index"}


def test_the_disk_cache_survives_a_kill(cluster):
    (server,) = cluster.start(1)
    files = {"f": noise(6 * MIB)}
    calls.upload(server.stub, "m", files)
    calls.read_files(server.stub, "m")
    cache = server.data_dir / "chunk-cache"
    wait_until(lambda: cache.stat().st_blocks * 512 >= 6 * MIB, "it is written")
    server.crash_and_restart()
    assert calls.read_files(server.stub, "m") == files
    assert metric(server, "disk_cache_hits_total") == 6


def test_purged_data_leaves_every_disk_cache(cluster):
    asked = cluster.add("--grace", "0s")
    unasked = cluster.add("--grace", "0s", "--collect-interval", "20ms")
    secret, kept = noise(2 * MIB, 1), noise(2 * MIB, 2)
    for ref, data in ("a/secret", secret), ("gone/secret", secret), ("a/kept", kept):
        calls.upload(asked.stub, ref, {"f": data})
        for replica in asked, unasked:
            calls.read_files(replica.stub, ref)

    def copies(replica, data):
        return (replica.data_dir / "chunk-cache").read_bytes().count(data[-100:])

    for replica in asked, unasked:
        wait_until(
            lambda r=replica: (copies(r, secret), copies(r, kept)) == (2, 1),
            "they are cached",
        )
    for ref in "a/secret", "gone/secret":
        asked.cli("rm", "--all", "--purge", ref)
    asked.cli("gc")
    assert (copies(asked, secret), copies(asked, kept)) == (0, 1)
    wait_until(lambda: copies(unasked, secret) == 0, "the other one sweeps")
    assert copies(unasked, kept) == 1


def test_the_disk_cache_keeps_chunks_compressed(cluster):
    (server,) = cluster.start(1, "--cache-size", "0", "--grace", "0s")
    arrays = {"w": coarse(8 * MIB)}
    calls.upload(server.stub, "m", arrays=arrays)
    server.cli("gc")
    other = cluster.add("--cache-size", "0")
    assert_same(calls.read_arrays(other.stub, "m"), arrays)
    other.stop()
    assert (other.data_dir / "chunk-cache").stat().st_size < 4 * MIB
    other.start()
    assert_same(calls.read_arrays(other.stub, "m"), arrays)
    assert metric(other, "disk_cache_hits_total") == 8


def test_one_makes_deltas_and_another_fetches_only_those(cluster):
    a, b = cluster.start(2, "--grace", "0s")
    arrays = [coarse(6 * MIB)]
    for step in range(3):
        calls.upload(a.stub, "m", arrays={"w": arrays[-1]})
        arrays.append(tuned(arrays[-1], step))
    a.cli("gc")
    assert calls.stats(b.stub).store.delta_saved_size > 11 * MIB
    assert_same(calls.read_arrays(b.stub, "m@3"), {"w": arrays[2]})
    assert metric(b, "s3_read_bytes_total") < 2.5 * MIB

    b.cli("rm", "--purge", "m@1")
    b.cli("gc")
    assert calls.stats(a.stub).store.chunk_count == 12
    calls.upload(b.stub, "again", arrays={"w": arrays[1]})
    assert_same(calls.read_arrays(cluster.add().stub, "again"), {"w": arrays[1]})
    cluster.cli("verify")


def test_no_delta_is_made_of_a_base_that_only_a_cache_has(cluster):
    (replica,) = cluster.start(1, "--grace", "0s")
    first = coarse(2 * MIB)
    calls.upload(replica.stub, "m", arrays={"w": first})
    replica.cli("gc")
    assert_same(calls.read_arrays(replica.stub, "m"), {"w": first})
    for key in cluster.packs():
        cluster.s3.delete(key)
    calls.upload(replica.stub, "m", arrays={"w": tuned(first, 1)})
    replica.cli("gc")
    assert_same(calls.read_arrays(cluster.add().stub, "m"), {"w": tuned(first, 1)})


def test_a_watch_that_hops_between_replicas_misses_no_racing_move(cluster):
    replicas = cluster.start(3)
    calls.put_number(replicas[0].stub, "m", 1)

    def since(cursor, turn):
        request = pb.WatchRequest(ref="m", cursor=cursor, once=True)
        return list(replicas[turn % 3].stub.Watch(request, timeout=120))[-1]

    def move(i):
        replicas[i % 3].stub.SetTag(pb.SetTagRequest(ref="m", tag=f"t{i}"))

    cursor, seen = since("", 0).cursor, []
    with ThreadPoolExecutor(6) as pool:
        moves = pool.map(move, range(120))
        while len(seen) < 120:
            response = since(cursor, len(seen))
            cursor = response.cursor
            seen += [event.move.tag for event in response.events]
        list(moves)
    assert sorted(seen) == sorted(f"t{i}" for i in range(120))


def test_an_upload_moves_from_replica_to_replica(cluster):
    a, b, c = cluster.start(3)
    data = noise(5 * MIB + 17)
    upload = calls.begin(a.stub, "m", {"f": data})
    calls.write(b.stub, upload, calls.cut(data, stop=2 * MIB + 5, file="f"))
    b.kill()
    (gap,) = calls.missing(c.stub, upload)
    calls.write(a.stub, upload, calls.cut(data, start=gap.offset, file="f"))
    a.kill()
    assert calls.commit(c.stub, upload).number == 1
    assert calls.read_files(b.start().stub, "m") == {"f": data}


def test_racing_commits_of_one_upload_make_one_version(cluster):
    replicas = cluster.start(3)
    with ThreadPoolExecutor(3) as pool:
        for number in range(1, 9):
            data = noise(MIB, number)
            upload = calls.begin(replicas[0].stub, "m", {"f": data})
            calls.write(replicas[1].stub, upload, calls.cut(data, file="f"))
            made = pool.map(lambda r, u=upload: calls.commit(r.stub, u), replicas)
            assert [version.number for version in made] == [number] * 3


def test_a_change_on_one_is_seen_by_the_next_read_on_any(cluster):
    replicas = cluster.start(3)
    for number in range(1, 13):
        calls.put_number(replicas[number % 3].stub, "m:prod", number)
        assert [calls.get_number(r.stub, "m:prod") for r in replicas] == [number] * 3
    replicas[0].stub.UndoTag(pb.UndoTagRequest(ref="m:prod"))
    replicas[1].stub.Delete(pb.DeleteRequest(ref="m@12"))
    for replica in replicas:
        assert calls.get_number(replica.stub, "m:prod") == 11
        calls.assert_absent(replica.stub, "m@12")


def test_racing_compare_and_swaps_have_one_winner(cluster):
    replicas = cluster.start(3)
    racers = 9
    for number in range(2 * racers):
        calls.put_number(replicas[0].stub, "m", number)

    def swap(number, expected):
        request = pb.SetTagRequest(
            ref=f"m@{number}", tag="t", expected_version=expected
        )
        try:
            return replicas[number % 3].stub.SetTag(request).move.to_version
        except grpc.RpcError as error:
            return dict(error.trailing_metadata())["tensorkeep-reason"]

    winner = 0
    with ThreadPoolExecutor(racers) as pool:
        for turn in range(40):
            numbers = [turn % 2 * racers + 1 + i for i in range(racers)]
            outcomes = pool.map(swap, numbers, [winner] * racers)
            (winner,) = (each for each in outcomes if each != "TAG_CONFLICT")
            assert calls.resolve(replicas[turn % 3].stub, "m:t").number == winner


def test_a_pin_is_held_by_every_replica(cluster):
    a, b = cluster.start(2)
    calls.put(a.stub, "m", {"w": floats(500_000)})
    a.stub.Pin(pb.PinRequest(ref="m"))
    wait_until(lambda: metric(b, "cache_pinned_bytes"), "the other loads it")
    a.stub.Unpin(pb.UnpinRequest(ref="m"))
    wait_until(lambda: not metric(b, "cache_pinned_bytes"), "the other lets go")


def test_one_replica_scrubs_and_another_takes_over(cluster):
    first = cluster.add("--scrub-interval", "off")
    calls.put(first.stub, "m", {"w": floats(600_000)})
    slow = cluster.add("--scrub-rate", "1KiB")
    wait_until(lambda: metric(slow, "scrubbed_bytes_total"), "it begins")
    other = cluster.add("--scrub-interval", "50ms")
    calls.put_number(other.stub, "n", 1)
    assert metric(other, "scrubbed_bytes_total") == 0
    slow.kill()
    wait_until(lambda: calls.stats(first.stub).store.scrub_time.seconds, "a pass ends")
    assert metric(other, "scrubbed_bytes_total") >= 2_400_000


def test_a_client_spreads_its_streams_and_skips_what_is_dead(cluster, tmp_path):
    replicas = cluster.start(3)
    files = {"f": noise(96 * MIB)}
    cluster.cli("push", write_folder(tmp_path / "in", files), "m")
    assert all(metric(replica, "s3_written_bytes_total") > MIB for replica in replicas)

    # It takes connections and says nothing, as the address of a lost node does.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        replicas[0].kill()
        address = f"{replicas[0].address}, 127.0.0.1:{silent.getsockname()[1]},"
        for turn in range(3):
            command = [BIN / "tensorkeep", "--server", address + replicas[2].address]
            command += ["--connect-timeout", "500ms", "pull", "m", tmp_path / str(turn)]
            result = run(command)
            assert result.returncode == 0, result.stderr
            assert folder_hashes(tmp_path / str(turn)) == hashes(files)


def test_a_name_with_many_addresses_is_spread_over(cluster, tmp_path):
    if os.geteuid() != 0 or run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("giving one process its own /etc/hosts needs root")
    ca = Authority(tmp_path / "ca")
    identity = ca.issue("server", ["DNS:store.test"])
    tls = ["--tls-cert", identity.cert, "--tls-key", identity.key]
    first = cluster.add(*tls)
    port = first.address.split(":")[1]
    second = cluster.add(*tls, "--listen", f"127.0.0.2:{port}")
    hosts = tmp_path / "hosts"
    hosts.write_text("".join(f"127.0.0.{n} store.test other.test\n" for n in (1, 2, 3)))
    env = {k: v for k, v in first.env.items() if not k.lower().endswith("_proxy")}
    env["RESOLV_MULTI"] = "on"

    def cli(name, *args):
        script = 'mount --bind "$0" /etc/hosts && exec "$@"'
        command = [BIN / "tensorkeep", f"--server={name}:{port}", "--ca-file", ca.cert]
        return run(
            ["unshare", "--mount", "sh", "-c", script, hosts, *command, *args], env
        )

    folder = write_folder(tmp_path / "in", {"f": noise(96 * MIB)})
    assert (pushed := cli("store.test", "push", folder, "m")).returncode == 0, pushed
    assert all(metric(r, "s3_written_bytes_total") > MIB for r in (first, second))
    assert "--server-name" in cli("other.test", "ls").stderr


def test_one_node_is_copied_to_a_cluster(cluster, tmp_path):
    node = Server(tmp_path / "node")
    try:
        arrays = weights()
        calls.put(node.start().stub, "team/small:prod", {"w": floats(5)})
        calls.upload(node.stub, "other/big", arrays=arrays)
        replicas = cluster.start(2)
        report = node.cli_json("copy", "--all", "--to", cluster.address)
    finally:
        node.close()
    assert len(report["versions"]) == 2
    for version in report["versions"]:
        assert (
            calls.resolve(replicas[0].stub, version["from"]).digest == version["digest"]
        )
    assert_same(calls.read_arrays(replicas[1].stub, "other/big"), arrays)
    assert json.loads(cluster.cli("resolve", "team/small:prod", "--json"))


def test_the_docs_list_exactly_the_series_that_a_replica_adds(cluster):
    text = cluster.add().metrics()
    served = re.findall(r"^# TYPE tensorkeep_(\w+)", text, re.MULTILINE)
    common, own = (
        set(re.findall(r"`(\w+)`", (ROOT / "docs/reference" / page).read_text()))
        for page in ("monitoring.md", "scaling.md")
    )
    added = set(served) - common
    assert added
    assert (
        added == {name for name in own if name.endswith(("_total", "_bytes"))} - common
    )

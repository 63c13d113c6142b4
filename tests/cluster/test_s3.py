"""Packs in S3: addressing, retries, paging, damage, and the cache in front."""

import contextlib
import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import calls
from calls import fails
from certificates import Authority
from engines import Minio, free_port
from gateways import S3Gateway
from harness import Server
from replicas import metric
from samples import MIB, assert_same, floats, noise
from stubs import pb

QUIET = ("--scrub-interval", "off")
CHECKSUM = "\r\nx-amz-checksum-crc32: "


@pytest.fixture
def gateway(cluster):
    with S3Gateway(cluster.s3.port) as made:
        cluster.env = cluster.s3.variables(made.port)
        yield made


def in_turn(method, left):
    return lambda m, path: (
        left.pop() if left and m == method and ".pack" in path else None
    )


def round_trip(server, seed=0):
    files = {"f": noise(3 * MIB + 1, seed)}
    version = calls.upload(server.stub, "m", files)
    assert calls.read_files(server.stub, version.ref) == files


@pytest.mark.parametrize(
    ("style", "host", "path"),
    [
        ("path", "localhost", "/packs/stores/"),
        ("virtual", "packs.localhost", "/stores/"),
    ],
)
def test_both_styles_of_address_work(cluster, gateway, style, host, path):
    round_trip(cluster.add("--s3-addressing", style))
    assert all(f"\r\nHost: {host}:" in head for head in gateway.requests)
    assert any(head.startswith(f"PUT {path}") for head in gateway.requests)


def test_sqlite_can_keep_its_packs_in_s3(minio, tmp_path):
    url = f"s3://packs/{minio.new_prefix()}/"
    server = Server(tmp_path / "node", "--packs", url, env=minio.variables()).start()
    try:
        round_trip(server)
        server.cli("backup", tmp_path / "restored/data")
    finally:
        server.close()
    restored = Server(tmp_path / "restored").start()
    try:
        assert calls.read_files(restored.stub, "m") == {"f": noise(3 * MIB + 1)}
    finally:
        restored.close()


def test_a_private_authority_is_trusted_only_if_named(make_cluster, postgres, tmp_path):
    ca = Authority(tmp_path / "ca")
    identity = ca.issue("s3")
    secure = Minio()
    secure.certs.mkdir()
    shutil.copy(identity.cert, secure.certs / "public.crt")
    shutil.copy(identity.key, secure.certs / "private.key")
    secure.context = ssl.create_default_context(cafile=ca.cert)
    with secure:
        cluster = make_cluster(postgres, secure)
        assert "certificate" in cluster.refusal()
        round_trip(cluster.add(env={"AWS_CA_BUNDLE": str(ca.cert)}))


@pytest.mark.parametrize(
    ("packs", "env", "words"),
    [
        ("packs/prefix", {}, "is not s3://BUCKET/PREFIX"),
        ("s3://packs/../x", {}, "is not s3://BUCKET/PREFIX"),
        ("s3://packs/a b?c", {}, "is not s3://BUCKET/PREFIX"),
        ("s3://absent/x", {}, "NoSuchBucket"),
        ("s3://packs--usw2-az1--x-s3/x", {}, "S3 Express"),
        ("s3://packs/x", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "SignatureDoesNotMatch"),
        ("s3://packs/x", {"AWS_SECRET_ACCESS_KEY": ""}, "lacks the key's id or its"),
        ("s3://packs/x", {"AWS_SESSION_TOKEN": "hunter2\r\nX: y"}, "control character"),
        ("s3://packs/x", {"AWS_ENDPOINT_URL": "localhost:9000"}, "is not a URL"),
        ("s3://packs/x", {"AWS_ENDPOINT_URL": "http://u:hunter2@localhost"}, "a URL"),
        ("s3://packs/x", {"AWS_REGION": "a:b"}, "not an AWS region"),
        ("s3://packs/x", {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:{}"}, "connect"),
    ],
)
def test_a_wrong_setting_is_named(cluster, packs, env, words):
    env = {name: value.format(free_port()) for name, value in env.items()}
    line = cluster.refusal("--packs", packs, env=env)
    assert words in line
    assert "hunter2" not in line


PASSING = [(status, "") for status in (408, 429, 500, 502, 503, 504)]
PASSING += [(400, "RequestTimeout"), (403, "SlowDown"), 0]


def test_what_may_pass_is_retried(cluster, gateway):
    server = cluster.add(*QUIET)
    faults = [(method, fault) for method in ("PUT", "GET") for fault in PASSING]
    faults += [("PUT", (200, "InternalError")), ("PUT", "flip"), ("GET", MIB + 5000)]
    for seed, (method, fault) in enumerate(faults):
        before = metric(server, "s3_failures_total")
        gateway.fault = in_turn(method, left := [fault])
        round_trip(server, seed)
        assert not left
        # libcurl itself repeats a request whose reused connection says nothing.
        counted = metric(server, "s3_failures_total") - before
        assert counted in ((0, 1) if fault == 0 else (1,)), (method, fault)
    server.cli("verify")


@pytest.mark.parametrize(
    ("fault", "code", "reason"),
    [
        ((403, "AccessDenied"), "INTERNAL", "IO_ERROR"),
        ((404, ""), "INTERNAL", "IO_ERROR"),
        ((404, "NoSuchBucket"), "INTERNAL", "IO_ERROR"),
        ((503, "SlowDown"), "UNAVAILABLE", "INTERRUPTED"),
    ],
)
def test_a_lasting_failure_is_no_damage(cluster, gateway, fault, code, reason):
    writer, server = cluster.start(2, *QUIET)
    files = {"f": noise(2 * MIB)}
    calls.upload(writer.stub, "m", files)
    gateway.fault = lambda *_: fault
    with fails(code, reason) as failure:
        calls.read_files(server.stub, "m")
    assert f"S3 answers {fault[0]}" in failure.message
    gateway.fault = lambda *_: None
    assert calls.stats(server.stub).store.damaged_chunk_count == 0
    assert calls.read_files(server.stub, "m") == files


def test_a_listing_is_followed_over_its_pages(make_cluster, postgres, each_s3):
    cluster = make_cluster(postgres, each_s3)
    keys = [f"{cluster.prefix}/{n:032x}.pack" for n in range(1005)]
    # The folder is the last entry of the first page.
    names = ("notes.pack", "sub/0a.pack", f"{998:032x}x/0a.pack")
    strangers = [f"{cluster.prefix}/{name}" for name in names]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: each_s3.put(key, b"x"), keys + strangers))
    with S3Gateway(each_s3.port) as gateway:
        # As when a token holds a character that libcurl signs wrongly.
        refusal = (403, "SignatureDoesNotMatch")
        gateway.fault = lambda _, path: refusal if "-token=" in path else None
        server = cluster.add(env=each_s3.variables(gateway.port))
        held = calls.stats(server.stub).store.collection_held
    assert "does not know 1005 of the packs" in held


def test_each_put_has_the_checksum_that_object_lock_needs(
    make_cluster, postgres, each_s3
):
    cluster = make_cluster(postgres, each_s3)
    with S3Gateway(each_s3.port) as gateway:
        round_trip(cluster.add(env=each_s3.variables(gateway.port)))
    puts = [head for head in gateway.requests if head.startswith("PUT")]
    assert puts
    assert all(CHECKSUM in head for head in puts)


def test_a_pack_that_is_damaged_on_its_way_is_sent_again(
    make_cluster, postgres, each_s3, request
):
    cluster = make_cluster(postgres, each_s3)
    with S3Gateway(each_s3.port) as gateway:
        server = cluster.add(*QUIET, env=each_s3.variables(gateway.port))
        faults = ["flip"]
        gateway.fault = lambda method, path: (
            faults.pop() if faults and method == "PUT" and ".pack" in path else None
        )
        round_trip(server)
        server.cli("verify")
    puts = [h for h in gateway.requests if h.startswith("PUT") and ".pack" in h]
    assert len({head.split()[1] for head in puts[:2]}) == 1
    # SeaweedFS echoes a checksum that it has not checked.
    assert ("UNSIGNED-PAYLOAD" in puts[1]) == ("minio" in request.node.name)


def test_a_store_that_refuses_checksums_gets_none(cluster, gateway):
    def refuse(*_):
        return (501, "NotImplemented") if CHECKSUM in gateway.requests[-1] else None

    gateway.fault = refuse
    round_trip(cluster.add(*QUIET))
    assert sum(CHECKSUM in head for head in gateway.requests) == 1
    assert not any("UNSIGNED-PAYLOAD" in head for head in gateway.requests)


@pytest.mark.parametrize("harm", ["flip", "truncate", "remove"])
def test_damage_is_named_and_healed(make_cluster, postgres, each_s3, harm):
    cluster = make_cluster(postgres, each_s3)
    server = cluster.add(*QUIET)
    arrays = {"weight": floats(1000, 1000)}
    calls.upload(server.stub, "m", arrays=arrays)
    (key,) = cluster.packs()
    data = bytearray(each_s3.get(key))
    data[2 * MIB] ^= 1
    each_s3.delete(key)
    if harm != "remove":
        each_s3.put(key, data[: MIB + 5] if harm == "truncate" else data)
    if harm != "remove":  # A write finds that by itself.
        with fails("DATA_LOSS", "DAMAGED_DATA") as failure:
            calls.read_arrays(server.stub, "m")
        assert "weight" in failure.message
        assert server.stub.Verify(pb.VerifyRequest()).damage_count == 1

    calls.upload(server.stub, "again", arrays=arrays)
    assert server.stub.Verify(pb.VerifyRequest()).damage_count == 0
    assert_same(calls.read_arrays(cluster.add().stub, "m"), arrays)


def test_a_mirror_repairs_damage_that_no_read_has_met(cluster, tmp_path):
    server = cluster.add(*QUIET)
    files = {"f": noise(4 * MIB)}
    calls.upload(server.stub, "m", files)
    with contextlib.closing(Server(tmp_path / "mirror")) as mirror:
        server.cli("copy", "m", "--to", mirror.start().address)
        (key,) = cluster.packs()
        data = bytearray(cluster.s3.get(key))
        data[2 * MIB + 5] ^= 1
        cluster.s3.put(key, data)
        report = mirror.cli_json("copy", "m", "--to", server.address, "--repair")
    assert report["healed"] == [{"ref": "default/m@1", "sent_bytes": MIB}]
    assert calls.read_files(cluster.add().stub, "m") == files


def fetched(server):
    return metric(server, "s3_read_bytes_total")


def test_many_readers_make_few_requests_for_each_byte_once(cluster):
    arrays = {f"w{i:03}": floats(100_000 + i, seed=i) for i in range(120)}
    size = sum(array.nbytes for array in arrays.values())
    upload = calls.begin((writer := cluster.add(*QUIET)).stub, "m", arrays=arrays)
    pieces = [p for n, a in arrays.items() for p in calls.cut(a.tobytes(), blob=n)]
    calls.write(writer.stub, upload, pieces)
    calls.commit(writer.stub, upload)

    server = cluster.add(*QUIET, "--cache-size", "0")
    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(lambda _: calls.read_arrays(server.stub, "m"), range(8)):
            assert_same(got, arrays)
    assert size <= fetched(server) <= 1.01 * size
    assert metric(server, 's3_requests_total{verb="GET"') < len(arrays) / 3


def test_a_batch_of_small_values_takes_few_requests(cluster):
    arrays = {f"m{i}": floats(1024, seed=i) for i in range(300)}
    puts = [calls.put_request(ref, {"w": array}) for ref, array in arrays.items()]
    cluster.add(*QUIET).stub.BatchPut(pb.BatchPutRequest(puts=puts))

    server = cluster.add(*QUIET)
    before = metric(server, 's3_requests_total{verb="GET"')
    gets = [pb.GetRequest(ref=ref) for ref in arrays]
    got = server.stub.BatchGet(pb.BatchGetRequest(gets=gets)).results
    assert [r.blobs[0].data for r in got] == [a.tobytes() for a in arrays.values()]
    assert 0 < metric(server, 's3_requests_total{verb="GET"') - before < 30


def test_a_slice_fetches_only_its_chunks(cluster):
    wide, after = floats(4, 2 * MIB), floats(MIB, seed=1)
    server = cluster.add(*QUIET)
    calls.upload(server.stub, "m", arrays={"wide": wide, "after": after})
    columns = calls.selector("wide", slice(None), slice(0, 1000))
    got = calls.read_arrays(server.stub, "m", blobs=[columns])
    np.testing.assert_array_equal(got["wide"], wide[:, :1000])
    assert 4 * MIB <= fetched(server) < 4.1 * MIB


@pytest.mark.parametrize(("size", "again"), [("1GiB", False), ("8MiB", True)])
def test_the_cache_on_disk_serves_what_fits_it(cluster, size, again):
    # More than the server keeps in memory beside its caches.
    files = {"f": noise(160 * MIB)}
    server = cluster.add(*QUIET, "--cache-size", "0", "--disk-cache-size", size)
    calls.upload(server.stub, "m", files)

    def fetches():
        before = fetched(server)
        assert calls.read_files(server.stub, "m") == files
        return fetched(server) > before

    assert fetches()
    # What a busy disk could not take, it takes the next time.
    assert all(fetches() for _ in range(2)) == again
    assert (metric(server, "disk_cache_hits_total") >= 32) != again

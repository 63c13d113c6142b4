"""/healthz and /readyz, and the HTTP server behind them."""

import contextlib
import http.client
import json
import socket
import sqlite3
import subprocess
import threading

import pytest

import calls
from catalogs import run_sql
from certificates import Authority
from harness import ENV, PATIENCE_SECONDS, run, server_command, wait_until
from samples import noise
from stubs import pb


def fetch(address, path, method="GET"):
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def probes(address):
    """The statuses of liveness and readiness, or None if nothing listens."""
    with contextlib.suppress(ConnectionRefusedError):
        return fetch(address, "/healthz")[0], fetch(address, "/readyz")[0]


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, port))


def test_a_serving_server_is_live_and_ready(server):
    assert probes(server.metrics_address) == (200, 200)
    assert fetch(server.metrics_address, "/readyz?verbose") == (200, "ok\n")
    assert fetch(server.metrics_address, "/readyz", "HEAD") == (200, "")
    assert "\ntensorkeep_ready 1\n" in server.metrics()


def test_other_requests_are_told_what_there_is(server):
    known = "not found; try /healthz /metrics /readyz\n"
    assert fetch(server.metrics_address, "/") == (404, known)
    assert fetch(server.metrics_address, "/metrics", "POST")[0] == 405


def test_probes_need_no_certificate(start_server, tmp_path):
    ca = Authority(tmp_path / "ca")
    own = ca.issue("server")
    flags = "--tls-cert", own.cert, "--tls-key", own.key, "--tls-client-ca", ca.cert
    server = start_server(*flags)
    assert server.try_cli("ls").returncode != 0
    assert probes(server.metrics_address) == (200, 200)


def test_it_is_live_but_not_ready_while_the_store_opens(start_server):
    earlier = start_server()
    earlier.stop()
    address = earlier.metrics_address
    command = [*server_command(earlier.data_dir), "--metrics-listen", address]

    # Opening writes to the catalog, and so waits for this lock.
    catalog = sqlite3.connect(earlier.data_dir / "catalog.sqlite")
    catalog.execute("BEGIN IMMEDIATE")
    with subprocess.Popen(command, env=ENV, stdout=subprocess.DEVNULL) as process:
        try:
            assert wait_until(lambda: probes(address), "it answers") == (200, 503)
            assert "\ntensorkeep_ready 0\n" in fetch(address, "/metrics")[1]
            catalog.close()
            wait_until(lambda: probes(address) == (200, 200), "it is ready")
        finally:
            process.kill()


def test_it_is_live_but_not_ready_while_it_drains(start_server, model):
    server = start_server("--drain-timeout", "1h")
    upload = calls.begin(server.stub, model, {"a": b"a"})
    release = threading.Event()

    def requests():
        yield pb.WriteRequest(upload_id=upload, pieces=calls.cut(b"a", file="a"))
        release.wait(PATIENCE_SECONDS)

    write = server.stub.Write.future(requests())
    writing = 'tensorkeep_active_calls{method="Write"} 1'
    wait_until(lambda: writing in server.metrics(), "the write has begun")

    server.process.terminate()

    wait_until(lambda: probes(server.metrics_address) == (200, 503), "it drains")
    assert writing in server.metrics()
    release.set()
    write.result()
    server.expect_clean_exit()


def test_a_stuck_catalog_holds_up_neither_probes_nor_scrapes(start_server):
    server = start_server()
    writable = "\ntensorkeep_catalog_writable {}\n".format
    wait_until(lambda: writable(1) in server.metrics(), "the catalog is checked")

    catalog = sqlite3.connect(server.data_dir / "catalog.sqlite")
    with contextlib.closing(catalog):
        catalog.execute("BEGIN IMMEDIATE")
        # This scrape ends before its check does, and gives the earlier answer.
        assert writable(1) in server.metrics()
        assert probes(server.metrics_address) == (200, 200)
        wait_until(lambda: writable(0) in server.metrics(), "the check gives up")
        assert "\ntensorkeep_catalog_readable 1\n" in server.metrics()
        assert probes(server.metrics_address) == (200, 200)

    wait_until(lambda: writable(1) in server.metrics(), "it takes writes again")


def assert_down_with(server, cause):
    status, text = fetch(server.metrics_address, "/readyz")
    assert status == 503
    assert cause in text
    assert "--recover" in text
    assert fetch(server.metrics_address, "/healthz")[0] == 200
    assert "\ntensorkeep_ready 0\n" in server.metrics()
    assert "\ntensorkeep_catalog_damaged 1\n" in server.metrics()
    with calls.fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.put_number(server.stub, "new", 1)


def test_a_damaged_page_makes_it_unready_and_is_logged_once(start_server):
    server = start_server("--scrub-interval", "off")
    data = noise(50_000, seed=1)
    calls.upload(server.stub, "hurt", {"f": data})
    calls.put_number(server.stub, "sound", 7)
    server.stop()
    path = server.data_dir / "catalog.sqlite"
    needle = data[25_000:25_008]
    path.write_bytes(path.read_bytes().replace(needle, bytes(8)))
    assert probes(server.start().metrics_address) == (200, 200)
    assert "\ntensorkeep_catalog_damaged 0\n" in server.metrics()

    with calls.fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.read_files(server.stub, "hurt")

    assert_down_with(server, "fails its checksum")
    assert calls.get_number(server.stub, "sound") == 7
    report = server.try_cli("verify")
    assert report.returncode > 0
    assert "in the catalog" in report.stderr
    assert "default/hurt@1: " in report.stdout
    wait_until(lambda: "not ready" in server.log(), "it is logged")
    server.stop()
    lines = map(json.loads, (server.folder / "log").read_text().splitlines())
    assert sum("not ready" in line["message"] for line in lines) == 1


def test_what_the_scrub_finds_keeps_it_unready_after_a_restart(start_server):
    server = start_server("--scrub-interval", "off")
    for number in (1, 2):
        calls.put_number(server.stub, "model:prod", number)
    server.stop()
    run_sql(server.data_dir / "catalog.sqlite", "UPDATE tags SET number = 1")
    server.flags = ()
    server.start()
    wait_until(lambda: probes(server.metrics_address) == (200, 503), "it is found")
    server.stop()
    server.flags = ("--scrub-interval", "off")
    assert_down_with(server.start(), "default/model:prod is not where")


def test_silent_connections_hold_up_neither_probes_nor_the_stop(start_server):
    server = start_server()
    with contextlib.ExitStack() as stack:
        peers = [
            stack.enter_context(connect(server.metrics_address)) for _ in range(100)
        ]
        peers[0].sendall(b"GET /metr")
        assert probes(server.metrics_address) == (200, 200)
        # The probes did not have to wait for one of them to be dropped.
        for peer in peers:
            with pytest.raises(BlockingIOError):
                peer.recv(1, socket.MSG_DONTWAIT)
        server.stop()


def test_it_listens_on_ipv6(start_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    server = start_server("--metrics-listen", "[::1]:0")
    assert probes(server.metrics_address) == (200, 200)


def test_an_address_that_cannot_be_used_is_named(server, tmp_path):
    for address, cause in (
        (server.metrics_address, "it is in use"),
        ("nowhere.invalid:0", "is not an IP address"),
    ):
        result = run([*server_command(tmp_path / "data"), "--metrics-listen", address])
        assert result.returncode == 1
        assert "cannot serve metrics: " in result.stderr
        assert address.split(":")[0] in result.stderr
        assert cause in result.stderr
    assert not (tmp_path / "data").exists()

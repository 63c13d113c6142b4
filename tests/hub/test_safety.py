"""Rights, other sites' pages, and peers that are slow or send too much."""

import contextlib
import json
import re
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from certificates import Authority
from harness import run, server_command, wait_until
from hubs import Hub, lfs_object
from samples import MIB, noise
from tokens import entry, secret_of, write_tokens

TOKENS = [
    entry("stranger", {"elsewhere": "admin"}),
    entry("reader", {"team": "read"}),
    entry("writer", {"team": "write"}),
]
POST = b"POST /api/repos/create HTTP/1.1\r\nHost: a\r\n"


def bearer(name):
    return {"Authorization": f"Bearer {secret_of(name)}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with Hub(folder, "--tokens", write_tokens(folder / "tokens.json", *TOKENS)) as hub:
        line = ("file", {"path": "f", "content": "private"})
        assert hub.commit("team/m", line, **bearer("writer")).status == 200
        yield hub


def test_a_token_sees_only_its_namespaces(guarded):
    assert list(guarded.api(secret_of("stranger")).list_models()) == []
    assert [m.id for m in guarded.api(secret_of("reader")).list_models()] == ["team/m"]
    writer, reader = (guarded.api(secret_of(n)).whoami() for n in ("writer", "reader"))
    assert (writer["name"], writer["auth"]["accessToken"]["role"]) == ("team", "write")
    assert reader["auth"]["accessToken"] == {"displayName": "reader", "role": "read"}


def test_changes_are_audited_and_calls_counted(guarded):
    guarded.api(secret_of("writer")).create_tag("team/m", tag="audited")
    lines = [
        json.loads(line) for line in (guarded.folder / "log").read_text().splitlines()
    ]
    audit = {(line.get("method"), line.get("token"), line["message"]) for line in lines}
    assert ("HubCommit", "writer", "wrote 'team/m@1'") in audit
    assert ("HubTag", "writer", "moved 'team/m:audited' from @0 to @1") in audit
    assert secret_of("writer") not in str(lines)
    assert re.search(
        r'calls_total\{code="OK",method="HubCommit"\} [1-9]', guarded.metrics()
    )


def test_an_upload_url_is_for_one_object_while_its_token_lasts(tmp_path):
    tokens = write_tokens(tmp_path / "tokens.json", *TOKENS)
    with Hub(tmp_path, "--tokens", tokens) as hub:
        data, other = noise(MIB), noise(MIB, seed=1)
        url = hub.lfs_url("team/m", data, **bearer("writer"))
        for_other = url.replace(lfs_object(data)["oid"], lfs_object(other)["oid"])
        for_longer = re.sub(r"\.1(\d{9})\.", r".2\1.", url)
        assert hub.request("PUT", for_other, other).status == 401
        assert hub.request("PUT", for_longer, data).status == 401
        assert hub.request("PUT", url, data + b"more").status == 400
        assert hub.request("PUT", url, data).status == 200
        write_tokens(tokens, TOKENS[0])
        wait_until(lambda: hub.request("PUT", url, data).status == 401, "it is revoked")


def test_a_xet_ticket_is_for_one_repo(guarded):
    ours, theirs = (
        guarded.request(
            "GET", f"/api/models/{repo}/xet-write-token/main", **bearer(name)
        ).json()
        for repo, name in [("team/m", "writer"), ("elsewhere/m", "stranger")]
    )
    xorb = struct.pack("<II", 1 << 8, 1 << 8) + b"x"

    def post(grant, body):
        url = f"{ours['casUrl']}/v1/xorbs/default/{'0' * 62}{len(body):02}"
        return guarded.request(
            "POST", url, body, Authorization=f"Bearer {grant['accessToken']}"
        ).status

    assert post(theirs, xorb) == 403
    assert post(ours, xorb[:-1]) == 400
    assert post(ours, xorb) == post(ours, xorb) == 200


def test_another_sites_page_can_neither_read_nor_change(hub, repo):
    hub.push(repo, {"f": b"private"})
    port = hub.host.split(":")[1]
    path = f"/{repo}/resolve/main/f"
    line = ("file", {"path": "f", "content": "theirs"})
    for headers in (
        {"Host": f"rebound.example:{port}"},
        {"Host": f"127.0.0.1.example:{port}"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "script"},
    ):
        assert hub.request("GET", path, **headers).status == 403
        assert hub.commit(repo, line, **headers).status == 403
    for headers in (
        {"Host": f"localhost:{port}"},
        {"Host": "[::1]"},
        {"Origin": hub.hub_url},
    ):
        assert hub.request("GET", path, **headers).body == b"private"


def test_a_listed_host_is_answered_with_its_own_urls(tmp_path):
    with Hub(tmp_path, "--http-hosts", "Models.example,other.example") as hub:
        proxied = {"Host": "models.example", "X_Forwarded_Proto": "https"}
        made = hub.request("POST", "/api/repos/create", {"name": "m"}, **proxied)
        assert made.json()["url"] == "https://models.example/default/m"


def test_a_stored_file_is_never_a_page(hub, repo):
    hub.push(repo, {'a";\u00e9.html': b"<script>alert(1)</script>"})
    headers = hub.request("GET", f"/{repo}/resolve/main/a%22%3B%C3%A9.html").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert (
        headers["Content-Disposition"]
        == "attachment; filename*=UTF-8''a%22%3B%C3%A9.html"
    )
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "text", ["%0d%0aInjected:%20yes", "%ff%fe", "%00", "%", "x" * 5000]
)
def test_a_users_text_stays_text(hub, repo, text):
    hub.push(repo, {"f": b""})
    for path in (
        f"/{repo}/resolve/main/{text}",
        f"/{repo}/resolve/{text}/f",
        f"/{repo}/tensor/main/{text}.npy?set={text}",
        f"/api/models/a/{text}",
        f"/api/models?author={text}&cursor={text}",
        f"/api/models/{repo}/commits/main?cursor={text}",
    ):
        reply = hub.request("GET", path)
        assert reply.status in (200, 400, 404), reply
        assert "Injected" not in reply.headers


def status_of(peer):
    return int(peer.recv(12, socket.MSG_WAITALL).split()[1])


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET / HTTP/1.1\r\nHost: a\r\nLong: " + b"x" * 40_000, 431),
        (b"\x16\x03\x01 no HTTP at all\r\n\r\n", 400),
        (b"GET /api/models HTTP/1.1\r\n\r\n", 400),
        (
            POST + b"Transfer-Encoding: gzip\r\n\r\n",
            400,
        ),
        (
            POST + b"Content-Length: 9999999\r\n\r\n",
            413,
        ),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_head_is_refused_at_once(hub, sent, status):
    with hub.connect() as peer:
        peer.sendall(sent)
        assert status_of(peer) == status


def test_one_connection_takes_chunks_waits_and_pipelines(hub, repo):
    head = b"POST /api/repos/create HTTP/1.1\r\nHost: a\r\n"
    body = json.dumps({"name": repo}).encode()
    with hub.connect() as peer, peer.makefile("rb") as answers:
        peer.sendall(
            head + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
        )
        assert (
            answers.readline() + answers.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        )
        chunks = b"3\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (
            body[:3],
            len(body) - 3,
            body[3:],
        )
        again = head + b"Connection: close\r\nContent-Length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )
        peer.sendall(chunks + again)
        assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"200", b"409"]


def start_download(hub):
    peer = hub.connect()
    peer.sendall(
        b"GET /a/m/resolve/main/big HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
    )
    return peer


def test_slow_peers_are_dropped(tmp_path):
    with Hub(tmp_path, "--stall-timeout", "1s") as hub, contextlib.ExitStack() as stack:
        hub.push("a/m", {"big": noise(64 * MIB)})
        silent, in_head, in_body = (
            stack.enter_context(hub.connect()) for _ in range(3)
        )
        assert status_of(stack.enter_context(start_download(hub))) == 200
        in_head.sendall(b"GET / HT")
        in_body.sendall(
            b"POST /api/repos/create HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"
        )
        assert silent.recv(1) == b""
        assert status_of(in_head) == status_of(in_body) == 408
        wait_until(
            lambda: 'active_calls{method="HubFile"} 0' in hub.metrics(), "it is dropped"
        )


def test_downloads_share_the_limit_on_streams(tmp_path):
    with Hub(tmp_path, "--max-streams", "1") as hub, ThreadPoolExecutor(8) as pool:
        hub.push("a/m", {"big": noise(64 * MIB), "small": b"1"})
        path = "/a/m/resolve/main/small"
        with start_download(hub) as holder:
            assert status_of(holder) == 200
            refused = hub.request("GET", path)
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            assert hub.request("HEAD", path).status == 307
        assert set(pool.map(lambda _: hub.request("GET", path).body, range(8))) == {
            b"1"
        }


@pytest.mark.parametrize(
    ("start", "status"),
    [(b"PUT /api/uploads/lfs/x/1", 401), (b"POST /api/validate-yaml", 200)],
)
def test_a_strangers_body_is_not_waited_for(tmp_path, start, status):
    with Hub(tmp_path, "--stall-timeout", "1h") as hub, hub.connect() as peer:
        peer.sendall(start + b" HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n")
        assert status_of(peer) == status


def test_a_stop_lets_a_download_end(tmp_path):
    data = noise(64 * MIB)
    with Hub(tmp_path) as hub:
        hub.push("a/m", {"big": data})
        with (
            hub.connect() as idle,
            start_download(hub) as peer,
            peer.makefile("rb") as answer,
        ):
            assert status_of(peer) == 200
            hub.process.send_signal(signal.SIGTERM)
            with contextlib.suppress(ConnectionResetError):
                assert idle.recv(1) == b""
            assert answer.read().endswith(data)
        hub.expect_clean_exit()


def test_an_open_port_stays_on_this_host(tmp_path):
    result = run([*server_command(tmp_path / "data"), "--http-listen", "192.0.2.1:0"])
    assert result.returncode == 1
    assert "whoever can reach '192.0.2.1:0'" in result.stderr


def test_it_has_the_servers_tls_settings(tmp_path):
    ours, other = Authority(tmp_path / "ours"), Authority(tmp_path / "other")
    server, client = ours.issue("server"), ours.issue("client", hosts=["DNS:laptop"])
    tls = (
        "--tls-cert",
        server.cert,
        "--tls-key",
        server.key,
        "--tls-client-ca",
        ours.cert,
    )

    def creates(authority, identity=None):
        shown = ["--cert", identity.cert, "--key", identity.key] if identity else []
        command = [
            "curl",
            "-sS",
            "--cacert",
            authority.cert,
            *shown,
            "-d",
            '{"name": "m"}',
        ]
        return "default/m" in run([*command, f"{hub.hub_url}/api/repos/create"]).stdout

    with Hub(tmp_path, *tls) as hub:
        assert not creates(ours)
        assert not creates(ours, other.issue("client"))
        assert creates(ours, client)
        assert '"certificate":"laptop"' in hub.log()
        renewed = other.issue("server")
        renewed.cert.rename(server.cert)
        renewed.key.rename(server.key)
        wait_until(lambda: creates(other, client), "it is reloaded")

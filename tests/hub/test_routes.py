"""Walks the server's own list of its HTTP routes."""

import re

import pytest

from hubs import Hub
from tokens import entry, secret_of, write_tokens

# Each may do all that those before it may.
LADDER = ["nobody", "stranger", "reader", "writer"]
TOKENS = [
    entry("stranger", {"elsewhere": "admin"}),
    entry("reader", {"team": "read"}),
    entry("writer", {"team": "write"}),
]
REPO = "/api/models/{repo}"

# The least of them that may use each route on the namespace "team".
LEAST = {
    "nobody": ["GET /", "GET /-/web/{}", "GET /-/routes", "POST /api/validate-yaml"],
    "stranger": ["GET /api/whoami-v2", "GET /api/models", "GET /-/session"],
    "reader": [
        f"GET {REPO}",
        f"GET {REPO}/revision/{{rev}}",
        f"GET {REPO}/auth-check",
        f"GET {REPO}/tree/{{rev}}/{{...}}",
        f"POST {REPO}/paths-info/{{rev}}",
        f"GET {REPO}/refs",
        f"GET {REPO}/commits/{{rev}}",
        "HEAD /{repo}/resolve/{rev}/{...}",
        "GET /{repo}/resolve/{rev}/{...}",
        "GET /{repo}/tensor/{rev}/{...}",
    ],
    "writer": [
        f"GET {REPO}/auth-check/write",
        "POST /api/repos/create",
        "DELETE /api/repos/delete",
        f"POST {REPO}/tag/{{rev}}",
        f"DELETE {REPO}/tag/{{rev}}",
        f"POST {REPO}/branch/{{rev}}",
        f"POST {REPO}/preupload/{{rev}}",
        f"GET {REPO}/xet-write-token/{{rev}}",
        "POST /{repo}.git/info/lfs/objects/batch",
        f"POST {REPO}/commit/{{rev}}",
    ],
    # These take the ticket of one upload, and no token.
    None: [
        "POST /api/uploads/{}/v1/xorbs/default/{}",
        "POST /api/uploads/{}/v1/shards",
        "POST /api/uploads/{}/shards",
        "PUT /api/uploads/lfs/{}/{}",
    ],
}
NEEDS = {route: token for token, routes in LEAST.items() for route in routes}
BODIES = {}
for token, methods, body in [
    ("stranger", "FindVersions ListModels ListProtections GetStats GetUsage", {}),
    (
        "reader",
        "Browse GetDetails GetOverview OutlineGraph PreviewBlob",
        {"ref": "team/m"},
    ),
    ("reader", "ListTagMoves", {"ref": "team/m:t"}),
    ("reader", "ListTags ListVersions", {"model": "team/m"}),
    ("reader", "Diff", {"ref": "team/m", "fromRef": "team/m"}),
    ("writer", "Restore SetTag UndoTag", {"ref": "team/m"}),
]:
    for method in methods.split():
        NEEDS[f"POST /-/api/{method}"] = token
        BODIES[f"POST /-/api/{method}"] = body


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with Hub(folder, "--tokens", write_tokens(folder / "tokens.json", *TOKENS)) as hub:
        line = ("file", {"path": "f", "content": "private"})
        assert hub.commit("team/m", line, **bearer("writer")).status == 200
        yield hub


def bearer(name):
    return {"Authorization": f"Bearer {secret_of(name)}"}


def use(hub, route, **headers):
    method, pattern = route.split()
    fills = {"{repo}": "team/m", "{rev}": "main", "{...}": "f", "{}": "0" * 32}
    path = re.sub(r"\{.*?\}", lambda place: fills[place[0]], pattern)
    # The repo to delete is not the one that the other tests read.
    body = BODIES.get(route, {"organization": "team", "name": "other"})
    return hub.request(method, path, None if method == "GET" else body, **headers)


def test_every_route_is_listed_here(guarded):
    assert sorted(guarded.request("GET", "/-/routes").json()) == sorted(NEEDS)


@pytest.mark.parametrize("route", NEEDS)
def test_each_route_needs_exactly_its_rights(guarded, route):
    least = LADDER.index(NEEDS[route]) if NEEDS[route] else None
    assert (use(guarded, route).status == 401) == (least != 0)
    for rank, token in enumerate(LADDER):
        reply = use(guarded, route, **bearer(token))
        if least is None or rank == 0 < least:
            assert reply.status == 401
        elif rank < least:
            assert reply.status == 403
        else:
            assert reply.status not in (401, 403, 500)
        assert rank >= LADDER.index("reader") or b"team/m" not in reply.body


@pytest.mark.parametrize("route", NEEDS)
def test_no_route_answers_another_site_or_lets_text_run(guarded, route):
    assert (
        use(guarded, route, Origin="http://other.example", **bearer("writer")).status
        == 403
    )
    headers = use(guarded, route, **bearer("writer")).headers
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    "body", ["", "[]", '{"ref": 5}', '{"unknown": 1}', '{"ref": "\xff"}', "[" * 9999]
)
def test_a_body_that_is_not_the_request_is_refused(guarded, body):
    assert (
        guarded.request("POST", "/-/api/GetDetails", body, **bearer("reader")).status
        == 400
    )

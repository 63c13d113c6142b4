"""What each token may do, and see."""

import json

import grpc
import numpy as np
import pytest

import calls
from calls import fails
from harness import Server
from stubs import pb
from tokens import WithHeaders, as_token, entry, secret_of, write_tokens

SERVICE = pb.DESCRIPTOR.pool.FindServiceByName("tensorkeep.v1.TensorkeepService")

# Each may do all that those before it may.
LADDER = ["stranger", "reader", "writer", "owner", "operator"]
TOKENS = [
    entry("stranger", {"elsewhere": "admin"}),
    entry("reader", {"team": "read", "elsewhere": "admin"}),
    entry("writer", {"team": "write", "elsewhere": "admin"}),
    entry("owner", {"team": "admin", "*": "write"}),
    entry("operator", {"*": "admin"}),
    entry("pair", {"a": "write", "a-b": "read"}),
]

# The least of them that may call each method on the namespace "team".
LEAST = {
    "stranger": "ListModels ListUploads ListRetentions ListFormats GetUsage GetStats "
    "OpenTray FindVersions ListProtections",
    "reader": "Get BatchGet Resolve GetManifest ReadBlobs ListFiles ReadFiles "
    "ListVersions ListTags ListTagMoves Attach Verify ExportVersion ReadChunks "
    "GetBlobStats ListPickles Diff Watch GetDetails CheckFinite GetOverview Browse "
    "PreviewBlob OutlineGraph",
    "writer": "Put BatchPut BeginUpload ExtendUpload PlanFiles Write GetUpload "
    "CommitUpload AbortUpload Delete Restore SetTag DeleteTag UndoTag Pin Unpin "
    "FindChunks SetNotes Promote Rename",
    "owner": "SetRetention SetProtection HoldChunks WriteChunks ImportVersion",
    "operator": "Collect SetQuota BeginBackup ListBackupFiles ReadBackup EndBackup",
}
NEEDS = {name: token for token, names in LEAST.items() for name in names.split()}

# These need more than a reader's rights, but are steps of an upload or a backup,
# whose beginning and end are in the log.
UNAUDITED = {"ExtendUpload", "PlanFiles", "Write", "GetUpload", "FindChunks"}
UNAUDITED |= {"HoldChunks", "WriteChunks", "ListBackupFiles", "ReadBackup"}

every_method = pytest.mark.parametrize(
    "method", list(SERVICE.methods), ids=lambda m: m.name
)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    server = Server(folder, "--tokens", write_tokens(folder / "tokens.json", *TOKENS))
    try:
        yield server.start()
    finally:
        server.close()


def aim(message, upload):
    """Points every name in a request at the namespace "team"."""
    names = {"ref": "team/m", "model": "team/m", "target": "team/m"}
    names |= {"from_ref": "team/m", "to": "team/m", "once": True}
    names |= {"namespace": "team", "upload_id": upload}
    for field in message.DESCRIPTOR.fields:
        if field.name in names:
            setattr(message, field.name, names[field.name])
        elif field.name in ("puts", "gets"):
            getattr(message, field.name).add(ref="elsewhere/m")
            aim(getattr(message, field.name).add(), upload)
        elif field.name == "rule":
            aim(message.rule, upload)
    return message


def code_of(stub, method, upload=""):
    request = aim(getattr(pb, method.input_type.name)(), upload)
    try:
        answer = getattr(stub, method.name)(
            iter([request]) if method.client_streaming else request
        )
        if method.server_streaming:
            list(answer)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@every_method
def test_no_method_answers_without_a_valid_token(guarded, method):
    wrong = [secret_of("operator"), "Bearer ", f"Bearer {secret_of('nobody')}"]
    wrong.append("Bearer " + TOKENS[4]["hash"])
    stubs = [WithHeaders(guarded.stub, ("authorization", text)) for text in wrong]
    for stub in [guarded.stub, *stubs]:
        assert code_of(stub, method) == "UNAUTHENTICATED"


@every_method
def test_each_method_needs_exactly_its_rights(guarded, method):
    assert method.name in NEEDS, "a new method needs a line in LEAST"
    least = LADDER.index(NEEDS[method.name])
    for rank, token in enumerate(LADDER):
        upload = calls.begin(as_token(guarded, "operator"), "team/m")
        code = code_of(as_token(guarded, token), method, upload)
        assert code != "UNAUTHENTICATED"
        assert (code == "PERMISSION_DENIED") == (rank < least), token


def test_what_cannot_be_taken_back_or_spans_the_server_needs_more(guarded):
    writer, owner = as_token(guarded, "writer"), as_token(guarded, "owner")
    purge = pb.DeleteRequest(ref=calls.put_number(writer, "team/p", 1).ref, purge=True)
    with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
        writer.Delete(purge)
    assert failure.message == "token 'writer' lacks admin rights on namespace 'team'"
    assert owner.Delete(purge).deleted_count == 1

    with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
        owner.Verify(pb.VerifyRequest())
    for target in ("team/", "other"):
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
            writer.SetRetention(pb.SetRetentionRequest(rule={"target": target}))


def test_an_owner_who_forgets_the_slash_is_told_so(guarded):
    request = pb.SetRetentionRequest(rule={"target": "team"})
    with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
        as_token(guarded, "owner").SetRetention(request)
    assert failure.message.endswith("for the namespace, write 'team/'")


def test_a_refusal_does_not_tell_what_exists(guarded):
    calls.put_number(as_token(guarded, "writer"), "team/there", 1)
    messages = set()
    for ref in ("team/there", "team/absent"):
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
            calls.get(as_token(guarded, "stranger"), ref)
        messages.add(failure.message)
    assert len(messages) == 1


def test_a_bare_name_is_in_the_default_namespace(guarded):
    with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
        calls.put_number(as_token(guarded, "writer"), "team", 1)
    assert "'default'" in failure.message


def test_a_stream_cannot_turn_to_the_upload_of_another(guarded):
    writer, stranger = as_token(guarded, "writer"), as_token(guarded, "stranger")
    theirs = calls.begin(writer, "team/u", {"f": b"abc"})
    own = calls.begin(stranger, "elsewhere/u", {"f": b"abc"})
    turned = pb.WriteRequest(upload_id=theirs, pieces=calls.cut(b"abc", file="f"))
    with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
        stranger.Write(iter([pb.WriteRequest(upload_id=own), turned]))
    assert "team" not in failure.message
    assert [gap.size for gap in calls.missing(writer, theirs)] == [3]


def test_nothing_is_derived_from_another_namespace(guarded):
    base = calls.put_number(as_token(guarded, "writer"), "team/base", 1)
    options = {"derive_from": {"ref": base.ref}}
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        calls.begin(as_token(guarded, "stranger"), "elsewhere/d", options=options)


def test_a_second_ref_needs_its_own_rights(guarded):
    theirs = calls.put_number(as_token(guarded, "writer"), "team/second", 1).ref
    own = calls.put_number(as_token(guarded, "stranger"), "elsewhere/second", 2).ref
    patch = {"transfer": {"held_ref": theirs}}
    reader, stranger = as_token(guarded, "reader"), as_token(guarded, "stranger")
    for method, request in (
        ("ReadBlobs", pb.ReadBlobsRequest(ref=own, **patch)),
        ("ReadFiles", pb.ReadFilesRequest(ref=own, **patch)),
        ("Diff", pb.DiffRequest(ref=own, from_ref=theirs)),
    ):
        assert list(getattr(reader, method)(request))
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
            list(getattr(stranger, method)(request))

    for method, request in (
        ("Promote", pb.PromoteRequest(ref=theirs, to="elsewhere/copy")),
        ("FindVersions", pb.FindVersionsRequest(parent=theirs)),
        (
            "Put",
            calls.put_request(
                "elsewhere/m", {"w": np.ones(1)}, options={"parents": [theirs]}
            ),
        ),
        (
            "BeginUpload",
            pb.BeginUploadRequest(ref="elsewhere/m", options={"parents": [theirs]}),
        ),
    ):
        assert getattr(reader, method)(request)
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
            getattr(stranger, method)(request)
    with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
        reader.Promote(pb.PromoteRequest(ref=own, to="team/copy"))


@every_method
def test_each_method_that_changes_something_is_audited(guarded, method):
    upload = calls.begin(as_token(guarded, "operator"), "team/m")
    mark = ("x-request-id", f"audit-{method.name}")
    code_of(as_token(guarded, "operator", mark), method, upload)
    lines = map(json.loads, (guarded.folder / "log").read_text().splitlines())
    audited = [
        (line["method"], line["token"])
        for line in lines
        if line["level"] == "audit" and line.get("request_id") == mark[1]
    ]
    changes = NEEDS[method.name] not in LADDER[:2] and method.name not in UNAUDITED
    assert set(audited) == ({(method.name, "operator")} if changes else set())


def test_namespaces_do_not_share_idempotency_keys(guarded):
    for token, ref in (("writer", "team/k"), ("stranger", "elsewhere/k")):
        version = calls.put_number(
            as_token(guarded, token), ref, 1, idempotency_key="1"
        )
        assert version.model == ref


def test_lists_and_stats_show_only_what_the_caller_may_see(guarded):
    operator, pair = as_token(guarded, "operator"), as_token(guarded, "pair")
    for space in ("A-hidden", "a", "a-b", "a.hidden", "a0hidden", "hidden"):
        for name in ("x", "y"):
            calls.put(operator, f"{space}/{name}", {"w": np.zeros(100, np.uint8)})
            calls.begin(operator, f"{space}/{name}")
        operator.Pin(pb.PinRequest(ref=f"{space}/x"))
        rule = {"target": f"{space}/", "tag": "prod"}
        operator.SetProtection(pb.SetProtectionRequest(rule=rule))
        # A pin that follows a tag which is gone has no ref.
        operator.SetTag(pb.SetTagRequest(ref=f"{space}/x", tag="gone"))
        operator.Pin(pb.PinRequest(ref=f"{space}/x:gone", follow=True))
        operator.DeleteTag(pb.DeleteTagRequest(ref=f"{space}/x:gone"))

    def listed(method, request, field):
        pages = list(calls.pages(method, request))
        assert "hidden" not in str(pages)
        return [item for page in pages for item in getattr(page, field)]

    for size in (1, 3, 0):
        models = listed(pair.ListModels, pb.ListModelsRequest(page_size=size), "newest")
        assert [v.model for v in models] == ["a-b/x", "a-b/y", "a/x", "a/y"]
        usage = listed(pair.GetUsage, pb.GetUsageRequest(page_size=size), "namespaces")
        assert sorted(u.namespace for u in usage) == ["a", "a-b"]
        request = pb.ListUploadsRequest(page_size=size)
        uploads = listed(pair.ListUploads, request, "uploads")
        assert sorted(u.ref for u in uploads) == ["a/x", "a/y"]
        for filters in ({}, {"author": "operator"}, {"since": {"seconds": 1}}):
            request = pb.FindVersionsRequest(page_size=size, **filters)
            found = listed(pair.FindVersions, request, "versions")
            assert sorted(f.version.model for f in found) == [v.model for v in models]
        request = pb.ListProtectionsRequest(page_size=size)
        rules = listed(pair.ListProtections, request, "rules")
        assert [rule.target for rule in rules] == ["a-b/", "a/"]
    for prefix, count in (("a/", 2), ("a-b/y", 1), ("hidden", 0), ("a", 4)):
        assert len(pair.ListModels(pb.ListModelsRequest(prefix=prefix)).newest) == count

    stats = calls.stats(pair)
    assert "hidden" not in str(stats)
    assert stats.store == pb.StoreStats(
        version_count=4, logical_size=400, stored_size=200
    )
    assert sorted(r.ref for r in stats.residents) == ["a-b/x@1", "a/x@1"]
    assert len(stats.pins) == 4
    assert [(c.used_size, c.budget_size > 0) for c in stats.caches] == [(0, True)]
    assert "hidden" in str(calls.stats(operator))


def test_health_needs_no_token(guarded):
    check = guarded.channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"") == b"\x08\x01"

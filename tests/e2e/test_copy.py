"""`tensorkeep copy`, and the calls that it makes."""

import hashlib
import json
import subprocess

import grpc
import pytest

import calls
from calls import fails
from harness import PATIENCE_SECONDS
from relay import Relay
from samples import (
    MIB,
    coarse,
    floats,
    folder_hashes,
    hashes,
    noise,
    npy_file,
    safetensors_file,
    sharded_files,
    weights,
    write_folder,
)
from stubs import pb
from tokens import as_token, entry, secret_of, write_tokens


@pytest.fixture
def target(start_server):
    return start_server()


def history(server, model):
    return list(server.stub.ListVersions(pb.ListVersionsRequest(model=model)).versions)


def tags(server, model):
    listed = server.stub.ListTags(pb.ListTagsRequest(model=model)).tags
    return {tag.name: tag.version for tag in listed}


def test_a_model_keeps_its_numbers_digests_times_and_tags(
    server, target, model, tmp_path
):
    files = sharded_files(weights()) | {"config.json": b"{}", "empty": b""}
    files["extra/turned.npy"] = npy_file(floats(30, 20).T)
    server.cli("push", write_folder(tmp_path / "in", files), f"{model}:prod")
    calls.put_number(server.stub, model, 2)
    server.cli("rm", f"{model}@2")
    calls.put_number(
        server.stub, f"{model}:canary", 3, options={"ttl": {"seconds": 999}}
    )
    calls.put(
        server.stub, model, {"none": floats(0, 4)}, options={"metadata": {"k": "é"}}
    )

    out = server.cli("copy", model, "--to", target.address).stdout
    assert "copied 3 versions and 2 tags" in out
    assert history(target, model) == history(server, model)
    assert tags(target, model) == {"prod": 1, "canary": 3}
    for ref in (f"{model}@{number}" for number in (1, 3, 4)):
        assert calls.manifest(target.stub, ref) == calls.manifest(server.stub, ref)
    target.cli("pull", f"{model}:prod", tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == hashes(files)
    assert target.cli_json("uploads") == {"uploads": []}

    again = server.cli_json("copy", model, "--to", target.address)
    assert [version["was_there"] for version in again["versions"]] == [True] * 3
    assert history(target, model) == history(server, model)


def test_many_small_models_arrive_once_and_are_reported_in_order(
    server, target, namespace
):
    models = [f"{namespace}/m{i:02}" for i in range(40)]
    for number, model in enumerate(models):
        calls.put_number(server.stub, f"{model}:prod", number % 3)
    calls.upload(server.stub, models[20], {"f": noise(2 * MIB)})
    space = f"{namespace}/"
    report = server.cli_json("copy", space, space, "--to", target.address)
    refs = sorted([f"{model}@1" for model in models] + [f"{models[20]}@2"])
    assert [(v["from"], v["was_there"]) for v in report["versions"]] == [
        (ref, was_there) for was_there in (False, True) for ref in refs
    ]
    for number, model in enumerate(models):
        assert history(target, model) == history(server, model)
        assert calls.get_number(target.stub, f"{model}:prod") == number % 3


def test_only_missing_chunks_are_sent(server, target, model):
    shared, new = noise(40 * MIB), noise(MIB, 1)
    calls.upload(target.stub, f"{model}-cousin", {"f": shared[: 30 * MIB]})
    calls.upload(server.stub, model, {"f": shared, "twin": shared})
    calls.upload(server.stub, model, {"f": shared + new})
    report = server.cli_json("copy", model, "--to", target.address)
    assert [version["sent_bytes"] for version in report["versions"]] == [10 * MIB, MIB]
    assert calls.read_files(target.stub, model) == {"f": shared + new}


def damage(pack):
    pack.chmod(0o600)
    with pack.open("r+b") as file:
        file.write(b"damage")


def test_an_old_mirror_heals_the_original_and_changes_nothing_else(
    server, start_server, model
):
    original = start_server("--grace", "0s")
    calls.put_number(original.stub, model, 1)
    files = {"model.safetensors": safetensors_file({"w": coarse(4 * MIB)})}
    calls.upload(original.stub, f"{model}:prod", files)
    original.cli("copy", model, "--to", server.address)
    original.cli("rm", "--purge", f"{model}@1")
    calls.put_number(original.stub, f"{model}:prod", 3)
    original.cli("gc")
    before = history(original, model), tags(original, model)
    stored = original.cli_json("stats")["stored_bytes"]
    original.cli("quota", model.split("/")[0], stored)
    for pack in original.packs():
        damage(pack)

    repair = "copy", "--all", "--to", original.address, "--repair"
    out = server.cli(*repair).stdout
    assert f"healed {model}@2 (" in out
    assert "healed 1 version; 1 sound, 0 still damaged" in out
    assert calls.read_files(original.stub, f"{model}@2") == files
    assert (history(original, model), tags(original, model)) == before
    assert original.cli_json("uploads") == {"uploads": []}
    original.cli("gc")
    assert original.cli_json("stats")["stored_bytes"] == stored
    assert server.cli_json(*repair) == {"sound_versions": 2, "healed": [], "damage": []}


def test_repair_goes_on_past_what_the_source_cannot_give(start_server, target):
    source = start_server()
    files = [{"f": noise(MIB, seed)} for seed in range(3)]
    calls.upload(source.stub, "m", files[0])
    damage(*source.packs())
    calls.upload(source.stub, "m", files[2])
    for each in files:
        calls.upload(target.stub, "m", each)
    for pack in target.packs():
        damage(pack)

    result = source.try_cli("copy", "m", "--to", target.address, "--repair", "--json")
    assert result.returncode > 0
    assert "could not heal 2 versions" in result.stderr
    report = json.loads(result.stdout)
    assert report["healed"] == [{"ref": "default/m@3", "sent_bytes": MIB}]
    lost, absent = report["damage"]
    assert (lost["ref"], absent["ref"]) == ("default/m@1", "default/m@2")
    assert "damaged" in lost["message"]
    assert "not found" in absent["message"]
    assert calls.read_files(target.stub, "m@3") == files[2]


def test_repair_counts_what_a_later_version_healed(start_server, target):
    source, files = start_server(), {"f": noise(MIB)}
    calls.upload(source.stub, "newer", files)
    for name in ("absent", "newer"):
        calls.upload(target.stub, name, files)
    damage(*target.packs())

    refs = "absent", "newer", "newer@1"
    assert source.cli_json("copy", *refs, "--to", target.address, "--repair") == {
        "sound_versions": 0,
        "healed": [
            {"ref": "default/absent@1", "sent_bytes": 0},
            {"ref": "default/newer@1", "sent_bytes": MIB},
        ],
        "damage": [],
    }
    assert calls.read_files(target.stub, "absent") == files


def test_a_history_keeps_its_order_on_a_target_with_its_own(server, target, model):
    for number in (1, 2, 1):
        calls.put_number(server.stub, f"{model}:t{number}", number)
    server.cli("copy", f"{model}:t2", "--to", target.address)
    assert tags(target, model) == {"t2": 2}
    for _ in range(2):
        server.cli("copy", model, "--to", target.address)
        numbers = [calls.get_number(target.stub, v.ref) for v in history(target, model)]
        assert numbers == [1, 2, 1, 2]
        assert tags(target, model) == {"t1": 5, "t2": 4}


def test_a_repeat_of_old_content_is_a_version_of_its_own(server, target, model):
    for number in (1, 2, 1):
        calls.put_number(server.stub, f"{model}:prod", number)
        server.cli("copy", f"{model}:prod", "--to", target.address)
    assert history(target, model) == history(server, model)

    server.cli("rm", "--force", f"{model}@3")
    notices = server.cli("copy", model, "--to", target.address).stderr
    assert f"the newest version is '{model}@3'" in notices
    assert "its own tag 'prod'" in notices


def test_what_is_deleted_meanwhile_is_passed_over(server, target, namespace):
    calls.upload(server.stub, f"{namespace}/a", {"f": noise(40 * MIB)})
    for name in "abc":
        calls.put_number(server.stub, f"{namespace}/{name}:prod", 7)
    with Relay(target.address, MIB) as relay:
        command = server.cli_command("copy", f"{namespace}/", "--to", relay.address)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as copy:
            assert relay.holding.wait(PATIENCE_SECONDS)
            server.cli("rm", f"{namespace}/a@1")
            server.cli("rm", "--all", "--force", f"{namespace}/b")
            relay.cut()
            notices = copy.stderr.read()
    assert copy.returncode == 0
    # The copy of a@1 had begun, so it finishes.
    assert notices.count("was deleted before") == 1
    assert calls.resolve(target.stub, f"{namespace}/a@1").file_count == 1
    for name in "ac":
        assert calls.get_number(target.stub, f"{namespace}/{name}:prod") == 7


def test_a_namespace_stands_for_its_models(server, target, namespace):
    for name in (f"{namespace}/a", f"{namespace}/b", f"{namespace}x/c"):
        calls.put_number(server.stub, name, 1)
    server.cli("copy", f"{namespace}/", "--to", target.address)
    newest = target.stub.ListModels(pb.ListModelsRequest()).newest
    assert [version.model for version in newest] == [f"{namespace}/a", f"{namespace}/b"]
    to = ("--to", target.address)
    assert "has no models" in server.cli_error("copy", "nobody/", *to)
    assert "not found" in server.cli_error("copy", f"{namespace}/absent", *to)
    assert "or --all" in server.cli_error("copy", *to)


def test_it_takes_admin_rights_and_its_own_token(server, start_server, model, tmp_path):
    people = entry("writer", {"*": "write"}), entry("owner", {"*": "admin"})
    target = start_server("--tokens", write_tokens(tmp_path / "tokens.json", *people))
    for name in ("writer", "owner"):
        (tmp_path / name).write_text(secret_of(name))
    calls.put_number(server.stub, model, 1)
    copy = ("copy", model, "--to", target.address)

    assert "token" in server.cli_error("--token-file", tmp_path / "owner", *copy)
    assert "admin" in server.cli_error(*copy, "--to-token-file", tmp_path / "writer")
    owner = as_token(target, "owner")
    assert not owner.ListUploads(pb.ListUploadsRequest()).uploads
    server.cli(*copy, "--to-token-file", tmp_path / "owner")
    assert calls.get_number(owner, model) == 1
    assert f"imported '{model}@1'" in target.log()


@pytest.mark.parametrize("broken", ["source", "target"])
def test_a_broken_connection_is_mended(server, target, model, broken):
    files = {"f": noise(48 * MIB)}
    calls.upload(server.stub, model, files)
    ends = {"source": server.address, "target": target.address}
    with Relay(ends[broken], 20 * MIB) as relay:
        ends[broken] = relay.address
        command = [*server.cli_command()[:1], "--server", ends["source"]]
        with subprocess.Popen(
            [*command, "copy", model, "--to", ends["target"]]
        ) as copy:
            assert relay.holding.wait(PATIENCE_SECONDS)
            relay.cut()
    assert copy.returncode == 0
    assert calls.read_files(target.stub, model) == files


def exported(stub, ref):
    (answer,) = stub.ExportVersion(pb.ExportVersionRequest(ref=ref))
    return answer


def import_manifest(stub, ref, manifest, version):
    upload = calls.begin(stub, ref)
    piece = pb.Piece(data=manifest)
    stub.WriteChunks(iter([pb.WriteChunksRequest(upload_id=upload, pieces=[piece])]))
    request = pb.ImportVersionRequest(upload_id=upload, version=version)
    request.manifest_chunks.append(hashlib.sha256(manifest).digest())
    first = stub.ImportVersion(request).version
    assert stub.ImportVersion(request).version == first
    return first


def test_an_import_must_have_its_chunks_and_its_digest(stub, model):
    calls.put_number(stub, model, 1)
    answer = exported(stub, model)
    with fails("NOT_FOUND", "CHUNK_NOT_FOUND"):
        import_manifest(stub, f"other-{model}", answer.manifest, answer.version)
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST") as failure:
        import_manifest(stub, f"{model}:prod", answer.manifest, answer.version)
    assert "no tag" in failure.message
    answer.version.digest = "sha256:" + "0" * 64
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        import_manifest(stub, model, answer.manifest, answer.version)
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        list(stub.ReadChunks(pb.ReadChunksRequest(ref=model, positions=[1])))


def test_a_changed_manifest_is_refused_or_can_be_read(start_server):
    server = start_server()
    files = {"a.npy": npy_file(floats(3, 2)), "b": b"kept"}
    calls.upload(server.stub, "m", files, arrays={"w": floats(2)})
    answer = exported(server.stub, "m")
    refused = 0
    for at in range(len(answer.manifest) - 8):
        body = bytearray(answer.manifest[:-8])
        body[at] ^= (1, 2, 0x80)[at % 3]
        manifest = bytes(body) + calls.xxh3(bytes(body)).to_bytes(8, "little")
        try:
            version = import_manifest(server.stub, "n", manifest, answer.version)
        except grpc.RpcError:
            refused += 1
            continue
        whole = calls.manifest(server.stub, version.ref)
        for weight_set in whole.sets:
            list(calls.read_blobs(server.stub, version.ref, set=weight_set.name))
        assert files.items() <= calls.read_files(server.stub, version.ref).items()
    assert refused > len(answer.manifest) // 2
    server.cli("verify")

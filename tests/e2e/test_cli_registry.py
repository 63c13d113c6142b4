"""Authors, lineage, notes, searches, protected tags, `cp`, `mv` and `cat`."""

import datetime
import os
import pty
import subprocess

import numpy as np
import pytest

import calls
from backups import restored
from harness import BIN, ENV, Server, run
from manual import SHELL, first_block
from samples import (
    folder_hashes,
    noise,
    npy_file,
    safetensors_file,
    weights,
    write_folder,
)
from stubs import pb
from tokens import entry, secret_of, write_tokens

TOKENS = [
    entry("root", {"*": "admin"}),
    entry("release", {"lab": "read", "team": "write"}),
    entry("trainer", {"lab": "write", "team": "write"}),
    entry("serving", {"team": "read"}),
]


class Team(Server):
    """A server with tokens. The CLI calls it as root, or as `by` has said."""

    def __init__(self, folder, *flags):
        tokens = write_tokens(folder / "tokens.json", *TOKENS)
        super().__init__(folder, "--tokens", tokens, *flags)
        self.by("root")

    def by(self, name):
        (self.folder / "secret").write_text(secret_of(name))
        return self

    def cli_command(self, *args):
        return super().cli_command("--token-file", self.folder / "secret", *args)


@pytest.fixture
def team(tmp_path):
    started = Team(tmp_path)
    try:
        yield started.start()
    finally:
        started.close()


@pytest.fixture
def folder(tmp_path):
    files = {"model.safetensors": safetensors_file(weights()), "a b.bin": noise(3000)}
    return write_folder(tmp_path / "in", files)


def found(server, *filters):
    return [entry["ref"] for entry in server.cli_json("find", *filters)["versions"]]


def parents(server, ref):
    return [parent["ref"] for parent in server.cli_json("show", ref)["parents"]]


def test_the_log_says_who_and_why(team, folder):
    team.by("trainer").cli("push", folder, "team/m", "-m", "first\x1b[2J try\nmore")
    team.by("release").cli("tag", "team/m@1", "prod", "-m", "passed")
    (version,) = team.cli_json("log", "team/m")["versions"]
    assert (version["author"], version["message"]) == (
        "trainer",
        "first\x1b[2J try\nmore",
    )
    (move,) = team.cli_json("log", "team/m:prod")["moves"]
    assert (move["author"], move["message"]) == ("release", "passed")
    assert team.cli("log", "team/m:prod").stdout.split()[-2:] == ["release", "passed"]
    for command in ("log", "show", "find"):
        text = team.cli(command, "team/m").stdout
        assert "trainer" in text
        assert "\x1b" not in text


def test_every_way_to_a_parent_is_recorded(server, namespace, folder, tmp_path):
    base = f"{namespace}/base"
    server.cli("push", folder, base)
    new = write_folder(
        tmp_path / "new", {"positions.npy": npy_file(np.zeros(100, np.int64))}
    )
    server.cli("push", folder, f"{namespace}/tuned", "--base", base)
    server.cli(
        "push", new / "positions.npy", f"{namespace}/derived", "--derive-from", base
    )
    server.cli("push", folder, f"{namespace}/named", "--parent", base)
    server.cli("cp", base, f"{namespace}/copied")
    children = [f"{namespace}/{n}@1" for n in ("copied", "named", "derived", "tuned")]
    assert found(server, "--parent", base) == children

    server.cli("cp", children[0], f"{namespace}/last")
    server.cli("rm", f"{base}@1", "--purge")
    lineage = server.cli_json("lineage", f"{namespace}/last")
    assert [(a["ref"], a["state"]) for a in lineage["ancestors"]] == [
        (children[0], "live"),
        (f"{base}@1", "gone"),
    ]
    assert f"{base}@1 (gone)" in server.cli("lineage", children[1]).stdout


def test_cp_keeps_the_digest_and_moves_no_bytes_through_the_client(
    team, folder, tmp_path
):
    source = team.cli_json("push", folder, "lab/m", "--meta", "lr=3e-4")
    team.cli("note", "lab/m@1", "f1=0.91")
    before = traffic(team)
    copy = team.by("release").cli_json("cp", "lab/m@1", "team/m:prod", "-m", "ship")
    assert 0 < traffic(team) - before < 2000 < source["bytes"]
    assert (copy["ref"], copy["digest"]) == ("team/m@1", source["digest"])
    assert parents(team, "team/m") == ["lab/m@1"]

    shown = team.by("serving").cli_json("show", "team/m:prod")
    assert (shown["metadata"]["lr"], shown["notes"]) == ("3e-4", {"f1": "0.91"})
    assert "lab" not in str(shown) + team.cli("lineage", "team/m").stdout
    team.by("root").cli("rm", "lab/m@1", "--purge")
    team.cli("gc")
    team.cli("pull", "team/m:prod", tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == folder_hashes(folder)


def traffic(server):
    names = "tensorkeep_received_bytes_total", "tensorkeep_sent_bytes_total"
    lines = server.metrics().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(names))


def test_cp_past_a_quota_leaves_nothing(team, folder):
    team.cli("push", folder, "lab/m")
    team.cli("quota", "team", "1MiB")
    assert "quota" in team.cli_error("cp", "lab/m", "team/m")
    assert found(team, "team/") == team.cli_json("uploads")["uploads"] == []


def test_a_protected_tag_goes_only_to_finite_weights(team, folder, tmp_path):
    spoiled = weights() | {"late": np.array([1, np.nan], np.float32)}
    bad = write_folder(
        tmp_path / "bad", {"model.safetensors": safetensors_file(spoiled)}
    )
    rule = team.cli_json(
        "protect", "team/", "prod", "--by", "release", "--require-finite"
    )
    assert team.cli_json("protect") == {"rules": [rule["rule"]]}
    team.by("trainer").cli("push", folder, "team/m")
    team.cli("push", bad, "team/m")
    assert "only admins and 'release'" in team.cli_error("tag", "team/m@1", "prod")
    assert "lacks admin rights" in team.cli_error("protect", "team/", "prod", "--clear")

    team.by("release")
    assert "'late'" in team.cli_error("tag", "team/m@2", "prod")
    assert "'late'" in team.cli_error("cp", "team/m@2", "team/other:prod")
    assert "then tag the version" in team.cli_error("push", bad, "team/m:prod")
    team.cli("tag", "team/m@1", "prod")
    team.cli("cp", "team/m@1", "team/other:prod")
    assert "protected tag" in team.by("root").cli_error("rm", "team/m@1", "--force")
    team.cli("protect", "team/", "prod", "--clear")
    team.cli("rm", "team/m@1", "--force")


def test_find_takes_times_as_people_type_them(server, model):
    calls.put_number(server.stub, model, 1)
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=2)
    for later in (tomorrow.date(), tomorrow.isoformat(), f"{tomorrow:%Y-%m-%d %H:%M}"):
        assert found(server, model, "--since", "1h", "--before", later) == [
            f"{model}@1"
        ]
        assert found(server, model, "--since", later) == []
    for flag, value in [("--since", "2027"), ("--before", "01/02/2027"), ("--tag", "")]:
        assert server.try_cli("find", flag, value).returncode == 2


def test_rm_with_filters_lists_first_and_asks_before_many(server, namespace, model):
    for number in range(14):
        options = {"metadata": {"run": "b" if number == 0 else "a"}}
        calls.put_number(server.stub, model, number, options=options)
    server.cli("tag", f"{model}@2", "best")
    doomed = "rm", f"{namespace}/", "--meta", "run=a"

    listed = server.cli_json(*doomed, "--dry-run")["versions"]
    assert [entry["version"] for entry in listed] == list(range(14, 2, -1))
    assert "--yes" in server.try_cli(*doomed).stderr
    assert answer(server.cli_command(*doomed), b"n\n") != 0
    assert len(found(server, model)) == 14
    assert answer(server.cli_command(*doomed), b"y\n") == 0
    assert found(server, model) == [f"{model}@2", f"{model}@1"]


def answer(command, keys):
    """Runs a command at a terminal where `keys` are typed, and gives its status."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, keys)
        return subprocess.call(
            command, stdin=terminal, stderr=terminal, stdout=subprocess.DEVNULL, env=ENV
        )
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_rm_by_force_leaves_what_is_protected(server, namespace, model):
    for tag in ("a", "prod", "b"):
        calls.put_number(server.stub, f"{model}:{tag}", 1)
    server.cli("protect", f"{namespace}/", "prod")
    doomed = "rm", model, "--since", "1h", "--force"
    assert server.try_cli(*doomed, "--meta", "k=a", "--meta", "k=b").returncode == 2
    assert server.cli_json(*doomed, "--dry-run")["deleted"] == 2
    assert server.cli_json(*doomed)["deleted"] == 2
    assert found(server, model) == [f"{model}@2"]


def test_a_later_copy_brings_later_notes(server, model, start_server):
    calls.put_number(server.stub, model, 1)
    mirror = start_server()
    for score in ("0.5", "0.9"):
        server.cli("note", model, f"f1={score}")
        server.cli("copy", model, "--to", mirror.address)
        assert mirror.cli_json("note", model) == {"notes": {"f1": score}}


def test_rm_asks_before_a_prefix_takes_another_model(server, model):
    for name in (model, f"{model}-large"):
        calls.put_number(server.stub, name, 1)
    assert f"{model}-large" in server.cli_error("rm", model, "--since", "1h")
    assert len(found(server, model)) == 2


def test_mv_takes_pins_along_and_leaves_a_hint(start_server, folder):
    server = start_server()
    server.cli("push", folder, "a/old:prod")
    server.cli("pin", "a/old:prod", "--follow")
    calls.manifest(server.stub, "a/old:prod")
    assert server.cli_json("mv", "a/old", "a/new")["versions"] == 1
    assert "renamed to 'a/new'" in server.cli_error("show", "a/old:prod")
    assert calls.read_arrays(server.stub, "a/new:prod").keys() == weights().keys()
    assert "a/old" not in str(calls.stats(server.stub).pins)
    assert server.cli_json("unpin", "a/new:prod")["pins"] != []


def test_cat_prints_a_file_as_it_is(server, model, folder):
    server.cli("push", folder, model)
    for path in folder.iterdir():
        command = server.cli_command("cat", model, path.name)
        assert subprocess.check_output(command, env=ENV) == path.read_bytes()
    assert "'absent'" in server.cli_error("cat", model, "absent")


def record_of(server):
    return [
        server.cli_json(*command)
        for command in (
            ["find"],
            ["find", "--meta", "k=v", "--note", "f1=1", "--parent", "lab/new@1"],
            ["show", "team/m:prod"],
            ["log", "team/m:prod"],
            ["protect"],
        )
    ]


def test_all_of_it_is_backed_up_copied_and_recovered(
    team, folder, tmp_path, start_server
):
    team.by("trainer").cli("push", folder, "lab/m", "--meta", "k=v", "-m", "why")
    team.by("root").cli("protect", "team/", "prod", "--by", "release")
    team.by("release").cli("cp", "lab/m", "team/m:prod", "-m", "ship")
    team.cli("note", "team/m@1", "f1=1")
    team.by("root").cli("mv", "lab/m", "lab/new")
    record = record_of(team)
    assert len(record[1]["versions"]) == 1

    team.cli("backup", tmp_path / "backup")
    with restored(tmp_path / "backup") as other:
        assert record_of(other) == record

    target = start_server()
    for model in ("lab/new", "team/m"):
        team.cli("copy", model, "--to", target.address)
    assert record_of(target)[:3] == record[:3]

    team.await_journal()
    team.kill()
    team.lose_catalog()
    team.recover()
    assert record_of(team.start()) == record


def test_many_long_messages_fit_every_answer(server, model):
    watch = pb.WatchRequest(ref=model, once=True)
    watch.cursor = next(server.stub.Watch(watch)).cursor
    options = {"message": "x" * 1024}
    puts = [
        calls.put_request(f"{model}:t", {"w": np.ones(1)}, options=options)
        for _ in range(250)
    ]
    for _ in range(10):
        server.stub.BatchPut(pb.BatchPutRequest(puts=puts))
    assert len(server.cli_json("log", model)["versions"]) == 2500
    assert len(server.cli_json("log", f"{model}:t")["moves"]) == 2500
    assert len(found(server, model)) == 2500
    assert next(server.stub.Watch(watch)).events


def test_the_example_of_the_reference(start_server, folder, tmp_path):
    for name in ("bert", "tuned"):
        (tmp_path / name).symlink_to(folder)
    env = ENV | {
        "PATH": f"{BIN}:{ENV['PATH']}",
        "TENSORKEEP_SERVER": start_server().address,
    }
    result = run(
        [*SHELL, first_block("reference/registry.md", "sh")], env=env, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[-4:] == [
        "team/ner@1",
        "lab/ner@1",
        "lab/ner@1",
        "lab/base@1",
    ]

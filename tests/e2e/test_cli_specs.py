"""`generate` and `bench`."""

import os
import signal
import subprocess

import numpy as np
import pytest

import calls
from harness import BIN, ENV, PATIENCE_SECONDS, wait_until
from relay import Relay
from samples import MIB

POOL = """{
  op_type: sequence_pool
  input: { name: X; dtype: fp64; dims: 5x2; lod: {{0, 2, 5}} }
  input: { name: Ids; dtype: long; initializer: natural; dims: 2x3; }
  attrs: { pooltype: SUM; }
  repeat: 3
}
"""
NO_GPU = "{ device_id: 4000; input { name: X; dims: 4 } }"


@pytest.fixture
def spec(tmp_path):
    def write(text):
        path = tmp_path / "op.config"
        path.write_bytes(text.encode())
        return path

    return write


def assert_empty(server):
    stats = server.cli_json("stats")
    assert (stats["versions"], stats["open_uploads"], stats["residents"]) == (0, 0, [])
    assert server.cli_json("ls")["models"] == []
    server.cli("gc")
    assert server.cli_json("stats")["chunks"] == 0


def test_generate_stores_what_the_spec_describes(server, model, spec):
    assert server.cli_json("generate", spec(POOL), f"{model}:a")["blob_count"] == 2
    shown = server.cli_json("show", f"{model}:a")
    assert shown["metadata"] == {
        "op_type": "sequence_pool",
        "attrs.pooltype": "SUM",
        "seed": "100",
    }
    assert {b["name"]: b["lod"] for b in shown["blobs"]} == {
        "X": [[0, 2, 5]],
        "Ids": [],
    }
    arrays = calls.read_arrays(server.stub, model)
    assert arrays["Ids"].tolist() == [[0, 1, 2], [3, 4, 5]]
    words = np.random.RandomState(100).randint(2**32, size=20, dtype=np.uint32)
    assert (
        arrays["X"].tolist() == (words.view(np.uint64) / 2**64).reshape(5, 2).tolist()
    )


def test_only_the_seed_changes_the_values(server, model, spec):
    def values(text, *flags):
        server.cli("generate", spec(text), model, *flags)
        return calls.read_arrays(server.stub, model)["X"].tolist()

    typed = "\ufeff" + POOL.replace(":", "").replace(";", "").replace("\n", "\r\n")
    assert values(POOL) == values(typed) == values(POOL, "--seed", 100)
    assert values(POOL) != values(POOL, "--seed", 101)
    assert "--seed" in server.cli_error("generate", spec(POOL), model, "--seed", 2**32)


def test_several_blocks_are_numbered(server, model, spec, tmp_path):
    (tmp_path / "w.txt").write_text("1.5 -2\n")
    second = """{ op_type relu print_debug_string 1
      input { name X dims 2 initializer file filename w.txt } input { name X } }"""
    said = server.cli("generate", spec(POOL + second), model).stderr
    assert 'op_type: "relu"' in said
    assert "sequence_pool" not in said
    assert "line 9, column 63: this input is left out" in said
    arrays = calls.read_arrays(server.stub, model)
    assert sorted(arrays) == ["0/Ids", "0/X", "1/X"]
    assert arrays["1/X"].tolist() == [1.5, -2]
    assert server.cli_json("show", model)["metadata"]["1/op_type"] == "relu"


def test_device_id_asks_for_a_gpu(server, model, spec):
    assert "cuda:4000" in server.cli_error("generate", spec(NO_GPU), model)
    ref = server.cli_json("generate", spec(NO_GPU), model, "--device", "cpu")["ref"]
    residents = server.cli_json("stats")["residents"]
    assert [r["device"] for r in residents if r["ref"] == ref] == ["cpu"]


def test_blocks_on_several_devices_are_placed_as_saved(server, model, spec):
    result = server.cli_json("generate", spec(POOL + NO_GPU), model)
    assert "cuda:4000" in " ".join(result["notices"])


@pytest.mark.parametrize("command", ["generate", "bench"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POOL[:60], "line 3, column 34: expected a key"),
        (POOL.replace("repeat", "repaet"), "line 6, column 3: unknown key 'repaet'"),
        ("", "line 1, column 1: there is no input"),
        ("{\ninput { name X dims 1000000x1000000 } }", "line 2, column 1: with input"),
        ("{ input { name X initializer file filename no.txt } }", "column 3: input"),
    ],
)
def test_a_bad_spec_gets_its_place(server, model, spec, command, text, message):
    ref = [model] if command == "generate" else []
    error = server.cli_error(command, spec(text), *ref)
    assert "op.config" in error
    assert message in error
    calls.assert_absent(server.stub, model)


def test_bench_reports_and_leaves_nothing(start_server, spec):
    server = start_server()
    large = "{ profile 1 repeat 2 input {name A dims 1024x1024} input {name B} }"
    report = server.cli_json("bench", spec(POOL + large), "--seed", 7)
    assert report["seed"] == 7
    pool, profiled = report["blocks"]
    assert (pool["op_type"], pool["inputs"]) == ("sequence_pool", [])
    assert [i["name"] for i in profiled["inputs"]] == ["A", "B"]
    for timings, count, size in [
        (pool["write"], 3, 128),
        (pool["read"], 3, 128),
        (profiled["write"], 2, 4 * MIB + 4),
        (profiled["inputs"][1]["read"], 2, 4),
    ]:
        assert (timings["calls"], timings["bytes"]) == (count, size)
        seconds = timings["seconds"]
        assert list(seconds) == ["min", "p50", "p90", "p99", "max"]
        assert list(seconds.values()) == sorted(seconds.values())
        assert seconds["min"] <= size / timings["bytes_per_second"] <= seconds["max"]
    three = pool["write"]["seconds"]
    assert three["min"] + three["p50"] + three["max"] == pytest.approx(
        3 / pool["write"]["calls_per_second"]
    )
    assert "sequence_pool" in server.cli("bench", spec(POOL), "--device", "cpu").stdout
    assert "cuda:4000" in server.cli_error("bench", spec(POOL + NO_GPU))
    assert "line 8, column 1" in server.cli_error("bench", spec(POOL + "{}"))
    assert_empty(server)


@pytest.mark.parametrize("dims", ["4", "1024x1024"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_an_interrupted_bench_leaves_nothing(start_server, spec, dims, how):
    server = start_server()
    path = spec(f"{{ repeat 2000000000 input {{ name X dims {dims} }} }}")
    with subprocess.Popen(server.cli_command("bench", path), env=ENV) as cli:
        try:
            wait_until(lambda: server.cli_json("stats")["chunks"] > 0, "it writes")
            cli.send_signal(how)
            assert cli.wait(PATIENCE_SECONDS) == 128 + how
        finally:
            cli.kill()
    assert_empty(server)


def test_bench_cleans_up_after_a_stalled_read(start_server, spec):
    server = start_server()
    path = spec("{ input { name X dims 2048x1024 } }")
    with Relay(server.address, limit=12 * MIB) as relay:
        command = [BIN / "tensorkeep", "--server", relay.address, "bench", path]
        with subprocess.Popen(command, env=ENV) as cli:
            try:
                wait_until(relay.holding.is_set, "the read is half done")
                (version,) = server.cli_json("ls")["models"]
                assert version["expire_time"] is not None
                cli.send_signal(signal.SIGINT)
                relay.cut()
                assert cli.wait(PATIENCE_SECONDS) == 130
            finally:
                cli.kill()
    assert_empty(server)


def test_timeout_covers_the_whole_bench(start_server, spec):
    server = start_server()
    path = spec("{ repeat 2000000000 input { name X } }")
    assert "timed out" in server.cli_error("bench", path, "--timeout", "300ms")
    assert_empty(server)


def test_a_pipe_is_not_waited_for(server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "is not a regular file" in server.cli_error("bench", tmp_path / "pipe")

"""The tools that people have, with nothing set but the endpoint and their access."""

import os
import shutil
import sys
from pathlib import Path

import gguf
import pytest
import safetensors.numpy

import tensorkeep
from harness import ENV, run
from hubs import HF
from samples import (
    MIB,
    assert_same,
    floats,
    folder_hashes,
    hashes,
    noise,
    sharded_files,
    weights,
    write_folder,
)

FILES = sharded_files(weights()) | {
    "README.md": b"# Ours",
    "data/noise": noise(3 * MIB),
}


def downloaded(folder):
    return {
        p: h for p, h in folder_hashes(folder).items() if not p.startswith(".cache/")
    }


@pytest.fixture(scope="session")
def older_python():
    return os.environ.get("TENSORKEEP_OLDER_PYTHON") or pytest.skip(
        "scripts/test installs the older clients"
    )


def test_the_libraries_push_and_load(each_hub, namespace, tmp_path):
    program = Path(__file__).with_name("libraries.py")
    each_hub.run(tmp_path / "home", sys.executable, program, namespace, tmp_path)
    shards = [path for path in each_hub.pulled(f"{namespace}/bert") if "-of-" in path]
    assert len(shards) > 1
    name = "encoder.layer.1.output.dense.weight"
    expected = safetensors.numpy.load_file(tmp_path / "bert.safetensors")[name]
    with each_hub.client() as client:
        lazy = client.open(f"{namespace}/bert:v1", framework="numpy")
        assert_same(lazy[name][3:9, 100:], expected[3:9, 100:])


def test_the_hf_command(each_hub, repo, tmp_path):
    def hf(*args):
        return each_hub.run(tmp_path / "home", HF, *args)

    hf("upload", repo, write_folder(tmp_path / "in", FILES))
    assert each_hub.pulled(repo) == hashes(FILES)
    hf("download", repo)
    hf("cache", "verify", repo, "--fail-on-missing-files")
    hf("download", repo, "--local-dir", tmp_path / "out")
    assert downloaded(tmp_path / "out") == hashes(FILES)

    (tmp_path / "out/data/noise").write_bytes(noise(3 * MIB, seed=1))
    with pytest.raises(AssertionError, match="data/noise"):
        hf("cache", "verify", repo, "--local-dir", tmp_path / "out")


@pytest.mark.parametrize("without_xet", [False, True])
def test_an_older_client(each_hub, older_python, repo, tmp_path, without_xet):
    def hf(*args):
        command = Path(older_python).with_name("hf"), *args
        return each_hub.run(
            tmp_path / "home", "env", f"HF_HUB_DISABLE_XET={without_xet}", *command
        )

    hf("upload", repo, write_folder(tmp_path / "in", FILES))
    assert each_hub.pulled(repo) == hashes(FILES)
    hf("repo", "tag", "create", repo, "v1")
    each_hub.push(repo, {"newer": b""})
    hf("download", repo, "--revision", "v1", "--local-dir", tmp_path / "out")
    assert downloaded(tmp_path / "out") == hashes(FILES)


def test_the_newest_client_without_xet(hub, repo, tmp_path):
    folder = write_folder(tmp_path / "in", FILES)
    hub.run(
        tmp_path / "home", "env", "HF_HUB_DISABLE_XET=1", HF, "upload", repo, folder
    )
    assert hub.pulled(repo) == hashes(FILES)


def test_kserves_storage_initializer(each_hub, older_python, repo, tmp_path):
    each_hub.push(f"{repo}:prod", FILES)
    code = "import sys, kserve_storage; kserve_storage.Storage.download(*sys.argv[1:])"
    each_hub.run(
        tmp_path / "home",
        older_python,
        "-c",
        code,
        f"hf://{repo}:prod",
        tmp_path / "out",
    )
    assert downloaded(tmp_path / "out") == hashes(FILES)


def write_llama(path):
    """One layer of random weights, with a token for each byte."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    width = 256
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(64)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    shapes = {"token_embd": (len(tokens), width), "output_norm": (width,)}
    shapes |= {f"blk.0.{name}_norm": (width,) for name in ("attn", "ffn")}
    squares = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"
    shapes |= {f"blk.0.{name}": (width, width) for name in squares.split()}
    for seed, (name, shape) in enumerate(shapes.items()):
        writer.add_tensor(f"{name}.weight", floats(*shape, seed=seed))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp(each_hub, repo, tmp_path):
    llama = shutil.which("llama-completion") or pytest.skip("llama.cpp is not on PATH")
    model = tmp_path / "tiny-F32.gguf"
    write_llama(model)
    each_hub.push(repo, {model.name: model.read_bytes()})

    # What it generates need not be text, so it goes nowhere.
    quietly = "bash", "-c", '"$@" </dev/null >/dev/null', "-"
    flags = "-p", "Hi", "-n", "8", "--threads", "1"
    home = tmp_path / "home"
    each_hub.run(home, *quietly, llama, "-hf", f"{repo}:F32", *flags)

    (cached,) = home.rglob("*.gguf")
    assert cached.read_bytes() == model.read_bytes()


def test_serve_offers_it(tmp_path):
    with tensorkeep.serve() as plain:
        assert plain.hub_url is None
    with tensorkeep.serve(http_listen="127.0.0.1:0") as server:
        server.client().push(write_folder(tmp_path, {"f": b"ours"}), "a/m")
        assert (
            run(
                ["curl", "-fsS", f"{server.hub_url}/a/m/resolve/main/f"], env=ENV
            ).stdout
            == "ours"
        )

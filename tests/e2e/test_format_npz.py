"""npz archives through the server, against NumPy in both directions."""

import io
import zipfile

import numpy as np
import pytest

import calls
from checkpoints import describe_all, stored
from samples import (
    MIB,
    assert_same,
    floats,
    folder_hashes,
    hashes,
    npy_file,
    raw_safetensors_file,
    safetensors_file,
    weights,
    write_folder,
)

ARRAYS = weights() | {
    "größe/1": np.array(2.5),
    "empty": np.zeros([2, 0], np.int16),
    "flags": np.array([True, False]),
    "complex": floats(3, 2).view(np.complex64),
}


class Unseekable(io.BytesIO):
    """Makes zipfile put each member's sizes after its data."""

    def seek(self, *args):
        raise OSError


def npz_file(arrays, save=np.savez, stream=io.BytesIO):
    out = stream()
    save(out, **arrays)
    return out.getvalue()


@pytest.fixture
def push(server, model, tmp_path):
    def run(files, cli=server.cli):
        return cli("push", write_folder(tmp_path / "in", files), model)

    return run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stream", [io.BytesIO, Unseekable])
def test_reads_what_numpy_writes(server, model, push, tmp_path, save, stream):
    plain = floats(70, 90, 110)
    odd = {"fortran": np.asfortranarray(plain), "big": plain.T.astype(">f4")}
    files = {"a.npz": npz_file(ARRAYS | odd, save, stream)}
    push(files)
    expected = ARRAYS | {"fortran": plain, "big": plain.T}
    assert_same(calls.read_arrays(server.stub, model), expected)
    server.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == hashes(files)


@pytest.mark.parametrize("compress", ["false", "true"])
def test_numpy_reads_an_export(server, model, push, tmp_path, compress):
    push({"model.safetensors": safetensors_file(ARRAYS)})
    options = ["--format", "npz", "--option", f"compress={compress}"]
    server.cli("pull", model, tmp_path / "out", *options)
    with np.load(tmp_path / "out/model.npz") as loaded:
        assert_same(dict(loaded), ARRAYS)
        methods = {member.compress_type for member in loaded.zip.infolist()}
        assert methods == {zipfile.ZIP_DEFLATED if compress == "true" else 0}
        assert loaded.zip.read("positions.npy") == npy_file(ARRAYS["positions"])


def test_an_export_refuses_a_dtype_that_numpy_lacks(server, model, push, tmp_path):
    push({"m.safetensors": raw_safetensors_file({"w": ("BF16", [1], b"ab")})})
    error = server.cli_error("pull", model, tmp_path / "out", "--format", "npz")
    assert "npz cannot hold blob 'w'" in error


def test_stored_members_share_the_bytes_of_equal_tensors(server, namespace, push):
    twin = safetensors_file(weights())
    push({"model.safetensors": twin, "model.npz": npz_file(weights())})
    assert calls.usage(server.stub, namespace).stored_size < len(twin) + 4096


def test_compressed_zeros_are_no_bomb(server, model, push):
    zeros = np.zeros([64, MIB], np.uint8)
    file = npz_file({"zeros": zeros}, np.savez_compressed)
    assert len(file) < zeros.nbytes / 1000
    push({"a.npz": file})
    assert_same(calls.read_arrays(server.stub, model), {"zeros": zeros})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_text_becomes_string_tensors(server, model, push, save):
    words = [f"{i} größe 😀" * (i % 4) for i in range(60_000)]
    encoded = [word.encode() for word in words]
    push({"a.npz": npz_file({"u": np.array(words), "s": np.array(encoded)}, save)})
    expected = bytes(map(len, encoded)) + b"".join(encoded)
    blobs = calls.read_blobs(server.stub, model)
    got = {piece.blob: (piece.spec.dtype, data == expected) for piece, data in blobs}
    assert got == {"u": ("string", True), "s": ("string", True)}


def test_an_object_array_is_skipped_alone(server, model, push):
    result = push({"a.npz": npz_file({"w": floats(2), "o": np.array([{}])})})
    assert "'o.npy' (an object array" in result.stderr
    assert_same(calls.read_arrays(server.stub, model), {"w": floats(2)})


def test_bfloat16_as_jax_writes_it(server, model, push):
    half = floats(2, 3).astype(pytest.importorskip("ml_dtypes").bfloat16)
    push({"a.npz": npz_file({"half": half})})
    assert stored(server, model) == describe_all({"half": half})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_flipped_bit_fails_the_push(server, model, push, save):
    file = bytearray(npz_file(weights(), save))
    file[MIB] ^= 1
    assert "member 'embed.weight.npy'" in push({"a.npz": file}, server.cli_error)
    calls.assert_absent(server.stub, model)


@pytest.mark.large
def test_zip64_in_both_directions(server, model, tmp_path):
    size = (4 << 30) + 5
    large = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (size,))
    large[-1] = 7
    np.savez(tmp_path / "in.npz", a=large, z=floats(3))
    server.cli("push", tmp_path / "in.npz", model)
    (tmp_path / "in.npz").unlink()
    server.cli("pull", model, tmp_path / "out", "--format", "npz")
    with np.load(tmp_path / "out/in.npz") as loaded:
        assert loaded.zip.testzip() is None
        assert loaded.zip.getinfo("a.npy").file_size == size + 128
        assert loaded.zip.getinfo("z.npy").header_offset > size
        assert_same(loaded["z"], floats(3))

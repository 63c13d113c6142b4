"""What the HDF5 library writes, through the server. See test_peer_jax.py for Keras."""

import numpy as np
import pytest

import calls
from checkpoints import assert_gives, describe_all
from samples import floats, safetensors_file, weights

h5py = pytest.importorskip("h5py")

DTYPES = "? u1 i1 <u2 >i2 <u4 <i4 >u8 <i8 <f2 >f2 <f4 >f4 <f8"

each_form = pytest.mark.parametrize(
    "options",
    [{}, {"libver": "latest"}, {"track_order": True}],
    ids=["earliest", "latest", "ordered"],
)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in/model.weights.h5"


@pytest.fixture
def gives(server, model, path, tmp_path):
    def check(arrays):
        sets = {path.name: describe_all(arrays)}
        return assert_gives(server, model, path.parent, sets, tmp_path)

    return check


@each_form
def test_every_dtype_and_shape(server, model, path, gives, options):
    arrays = {
        f"types/{code}": np.arange(12).reshape(3, 4).astype(code)
        for code in DTYPES.split()
    }
    arrays |= {
        "größe/scalar:0": np.array(2.5),
        "empty": floats(2, 0),
        "large": floats(700, 900),
    }
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
        file.attrs["backend"] = "jax"
        file.attrs["keras_version"] = np.bytes_("2.4.0")
        file["linked"] = file["large"]
        file["soft"] = h5py.SoftLink("/large")
        file["types/root"] = file
    assert gives(arrays | {"linked": arrays["large"]}) == []
    (weight_set,) = calls.manifest(server.stub, model).sets
    assert weight_set.metadata == {"backend": "jax", "keras_version": "2.4.0"}


@each_form
def test_a_group_of_thousands(path, gives, options):
    arrays = {f"{'layer' * 30}{i}": np.int32(i).reshape(1) for i in range(6000)}
    with h5py.File(path, "w", **options) as file:
        file.update(arrays | {"deleted": floats(3)})
        del file["deleted"]
    assert gives(arrays) == []


@each_form
def test_no_other_file_or_filter_is_used(path, gives, tmp_path, options):
    secret = tmp_path / "secret.h5"
    with h5py.File(secret, "w") as file:
        file["w"] = floats(4, seed=1)
    view = h5py.VirtualLayout((4,), "f4")
    view[:] = h5py.VirtualSource(secret, "w", (4,))
    with h5py.File(path, "w", **options) as file:
        file["w"] = floats(4)
        file["link"] = h5py.ExternalLink(secret, "w")
        file.create_dataset("raw", (4,), "u1", external=[(secret, 0, 4)])
        file.create_virtual_dataset("view", view)
        file.create_dataset("filtered", data=floats(99), compression="lzf")
    (notice,) = gives({"w": floats(4)})
    assert all(f"'{name}' (" in notice for name in ("link", "raw", "view", "filtered"))


def test_a_truncated_file_fails_the_push(server, model, path):
    with h5py.File(path, "w") as file:
        file["w"] = floats(999)
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated" in server.cli_error("push", path, model)


def test_a_copy_beside_safetensors_takes_almost_no_space(
    server, namespace, path, gives
):
    twin = safetensors_file(weights())
    calls.upload(server.stub, f"{namespace}/twin", {"model.safetensors": twin})
    with h5py.File(path, "w") as file:
        file.update(weights())
    gives(weights())
    assert calls.usage(server.stub, namespace).stored_size < len(twin) + 32768

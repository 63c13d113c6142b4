"""What the real torch.save writes, through the server."""

import collections
import io
import json
import zipfile

import numpy as np
import pytest

import calls
from checkpoints import describe_all, stored
from samples import folder_hashes, hashes, only_safetensors, write_folder

torch = pytest.importorskip("torch")

import safetensors.torch  # noqa: E402

DTYPES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16
float32 float64 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz
float8_e5m2fnuz float8_e8m0fnu"""

each_form = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "older"])


def saved(value, zipped=True, protocol=2):
    out = io.BytesIO()
    torch.save(
        value, out, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
    )
    return out.getvalue()


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


@pytest.fixture
def push(server, model, tmp_path):
    """Pushes files, checks that they pull back, and returns the notices."""

    def run(files):
        result = server.cli("push", write_folder(tmp_path / "in", files), model)
        server.cli("pull", model, tmp_path / "out")
        assert folder_hashes(tmp_path / "out") == hashes(files)
        return result.stderr

    return run


@pytest.fixture
def assert_holds(server, model):
    def check(tensors):
        assert stored(server, model) == describe_all(tensors)

    return check


@each_form
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_dtype(push, assert_holds, zipped, protocol):
    tensors = {
        name: (noise(3, 4).abs() * 9).to(getattr(torch, name))
        for name in DTYPES.split()
    }
    tensors |= {f"{name}.T": tensor.T for name, tensor in tensors.items()}
    push({"m.pt": saved(tensors, zipped, protocol)})
    assert_holds(tensors)


@each_form
def test_views_of_one_storage(push, assert_holds, zipped):
    base = noise(40, 90, 110)
    tagged = base[5]
    tagged.note = "has an attribute"
    tensors = {
        "whole": base,
        "parameter": torch.nn.Parameter(base[3]),
        "tagged": tagged,
        "scalar": base[1, 2, 3],
        "empty": base[:0],
        "permuted": base.permute(2, 0, 1),
        "stepped": base[1::3, 5:, ::7],
        "expanded": base[0, 0].expand(50, 110),
        "windows": base[0].unfold(1, 9, 2),
        "diagonal": base.diagonal(),
        "channels_last": base[None].contiguous(memory_format=torch.channels_last),
    }
    push({"m.pth": saved(tensors, zipped)})
    assert_holds(tensors)


def test_a_transposed_tensor_larger_than_the_window(push, assert_holds):
    tensor = torch.arange(4200 * 4100, dtype=torch.int32).view(4200, 4100).T
    push({"wide.pt": saved(tensor)})
    assert_holds({"wide": tensor})


@each_form
def test_a_training_checkpoint(server, model, push, assert_holds, zipped):
    net = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(net.parameters(), lr=0.002)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [30])
    net(noise(5, 3)).sum().backward()
    optimizer.step()
    plain = [b"bytes", {1}, 1j, torch.device("cpu"), collections.defaultdict(list)]
    state = {
        "model": net.state_dict(),
        "optimizer": optimizer.state_dict(),
        "schedule": schedule.state_dict(),
        "epoch": 7,
        "plain": plain,
    }
    assert "not decoded" not in push({"last.ckpt": saved(state, zipped)})

    expected = {f"model.{name}": t for name, t in state["model"].items()}
    for index, moments in state["optimizer"]["state"].items():
        expected |= {f"optimizer.state.{index}.{k}": t for k, t in moments.items()}
    assert_holds(expected)
    (weight_set,) = calls.manifest(server.stub, model).sets
    assert weight_set.metadata["epoch"] == "7"
    assert weight_set.metadata["optimizer.param_groups.0.lr"] == "0.002"
    assert weight_set.metadata["optimizer.param_groups.0.betas"] == "(0.9, 0.999)"


def test_big_endian_and_deflated(push, assert_holds):
    tensor = noise(30, 20).T
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(saved({"w": tensor}))) as little,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as big,
    ):
        for name in little.namelist():
            data = b"big" if name.endswith("/byteorder") else little.read(name)
            if name.endswith("/data/0"):
                data = np.frombuffer(data, "<f4").byteswap().tobytes()
            big.writestr(name, data)
    assert torch.equal(torch.load(io.BytesIO(out.getvalue()))["w"], tensor)
    push({"m.bin": out.getvalue()})
    assert_holds({"w": tensor})


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantized_tensors(server, model, push, assert_holds):
    scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([1, -1])
    tensors = {
        "whole": torch.quantize_per_tensor(noise(2, 3), 0.125, 9, torch.quint8),
        "rows": torch.quantize_per_channel(noise(2, 3), scales, zeros, 0, torch.qint8),
    }
    push({"m.pt": saved(tensors)})
    assert_holds({name: tensor.int_repr() for name, tensor in tensors.items()})
    got = {
        b.spec.name: (b.spec.quantization.scales, b.spec.quantization.zero_points)
        for b in calls.manifest(server.stub, model).blobs
    }
    assert got == {"whole": ([0.125], [9]), "rows": ([0.5, 0.25], [1, -1])}


def test_an_export_to_safetensors_is_what_its_library_would_write(
    server, model, push, tmp_path
):
    pairs = torch.arange(6, dtype=torch.uint8).view(2, 3).view(torch.float4_e2m1fn_x2)
    tensors = {"w": noise(4, 5).bfloat16(), "pairs": pairs}
    push({"m.pt": saved(tensors)})
    server.cli("pull", model, tmp_path / "export", "--format", "safetensors")
    ours = only_safetensors(tmp_path / "export").read_bytes()
    theirs = safetensors.torch.save(tensors)
    assert dict(safetensors.deserialize(ours)) == dict(safetensors.deserialize(theirs))


@each_form
def test_a_truncated_checkpoint_fails_the_push(server, model, tmp_path, zipped):
    folder = write_folder(tmp_path, {"m.bin": saved(noise(999), zipped)[:-100]})
    assert "truncated" in server.cli_error("push", folder, model)


@each_form
def test_a_copy_beside_safetensors_takes_almost_no_space(
    server, namespace, push, zipped
):
    tensors = {"embed": noise(700, 900), "bias": noise(9000).half()}
    twin = safetensors.torch.save(tensors)
    tied = saved(tensors | {"head": tensors["embed"]}, zipped)
    push({"model.safetensors": twin, "pytorch_model.bin": tied})
    assert calls.usage(server.stub, namespace).stored_size < len(twin) + 4096


@pytest.mark.parametrize(
    "names",
    [
        {"adapter_model.bin": "adapter_model.safetensors"},
        {"pytorch_model.fp16.bin": "model.fp16.safetensors"},
        {"unet/last.ckpt": "unet/last.safetensors"},
        {
            "pytorch_model-1.bin": "model-1.safetensors",
            "pytorch_model-2.bin": "model-2.safetensors",
            "pytorch_model.bin.index.json": "model.safetensors.index.json",
        },
    ],
    ids=["adapter", "variant", "folder", "shards"],
)
def test_a_derived_checkpoint_has_the_names_that_loaders_seek(
    server, model, push, assert_holds, tmp_path, names
):
    paths = [path for path in names if not path.endswith(".json")]
    shards = {f"w{i}": path for i, path in enumerate(paths * 2)}
    files = dict.fromkeys(names, json.dumps({"weight_map": shards}).encode())
    for path in paths:
        files[path] = saved({name: noise(4) for name in shards if shards[name] == path})
    push(files)
    change = write_folder(tmp_path / "new", {"w0.pt": saved(torch.ones(4))})
    server.cli("push", change, model, "--derive-from", model)
    server.cli("pull", model, tmp_path / "derived")
    assert sorted(folder_hashes(tmp_path / "derived")) == sorted(names.values())
    assert_holds(dict.fromkeys(shards, noise(4)) | {"w0": torch.ones(4)})


def test_shards_as_transformers_loads_them(server, model, push, assert_holds, tmp_path):
    transformers = pytest.importorskip("transformers")
    from huggingface_hub import save_torch_state_dict

    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=50)
    state = transformers.GPT2Model(config).state_dict()
    folder = tmp_path / "saved"
    config.save_pretrained(folder)
    save_torch_state_dict(state, folder, safe_serialization=False, max_shard_size=2000)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    index = json.loads(files["pytorch_model.bin.index.json"])
    assert len(set(index["weight_map"].values())) > 1
    push(files | {"optimizer.pt": saved({"step": noise(1)})})
    assert_holds(state)

    server.cli("pull", model, tmp_path / "export", "--format", "safetensors")
    for path in (tmp_path / "out", tmp_path / "export"):
        loaded = transformers.GPT2Model.from_pretrained(path).state_dict()
        assert all(torch.equal(loaded[name], state[name]) for name in state)

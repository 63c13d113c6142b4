"""Files whose heads do not say where their tensors lie are planned from ranges."""

import re
from functools import partial

import pytest

import calls
from samples import MIB, floats, folder_hashes, noise, safetensors_file, torch_file
from stubs import pb

# No size is a whole number of chunks. Caffe2 cuts the last into three records.
ARRAYS = {
    "tiny": floats(7),
    **{f"w{i}": floats(70_001 + 99_991 * i, seed=i + 1) for i in range(6)},
    "long": floats(2_500_000, seed=9),
}
SIZE = sum(array.nbytes for array in ARRAYS.values())
# How much of them lies in chunks that span two records.
SPLIT = {"caffe2.minidb": 2 * MIB}


def received(server):
    series = r'^tensorkeep_received_bytes_total{method="Write"} (\S+)$'
    return float(re.search(series, server.metrics(), re.MULTILINE)[1])


def tensors(server, ref):
    blobs = server.cli_json("show", ref)["blobs"]
    return sorted(blob["digest"] for blob in blobs if blob["kind"] == "tensor")


def write_pytorch(folder, *, zipped=True):
    (folder / "model.pt").write_bytes(torch_file(ARRAYS, zipped=zipped))


def write_dcp(folder):
    torch = pytest.importorskip("torch")
    tensors = {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    pytest.importorskip("torch.distributed.checkpoint").save(
        tensors, checkpoint_id=folder
    )


def write_flax(folder):
    msgpack = pytest.importorskip("msgpack")

    def packed(array):
        return msgpack.ExtType(
            1, msgpack.packb((array.shape, "float32", array.tobytes()))
        )

    (folder / "flax_model.msgpack").write_bytes(msgpack.packb(ARRAYS, default=packed))


def write_keras(folder):
    with pytest.importorskip("h5py").File(folder / "tf_model.h5", "w") as file:
        file.update({f"net/{name}/vars/0": array for name, array in ARRAYS.items()})


# The server exports the other formats.
WRITERS = {
    "pytorch": write_pytorch,
    "older pytorch": partial(write_pytorch, zipped=False),
    "pytorch.dcp": write_dcp,
    "flax": write_flax,
    "keras": write_keras,
}


@pytest.mark.filterwarnings("ignore:.*single process")
@pytest.mark.parametrize(
    "kind",
    [*WRITERS, "npz", "onnx", "caffe2.minidb", "caffe2.tensors"],
)
def test_a_file_is_written_once_and_known_chunks_are_not_sent(
    start_server, tmp_path, kind
):
    server = start_server()
    calls.upload(server.stub, "a/m", {"model.safetensors": safetensors_file(ARRAYS)})
    folder = tmp_path / "files"
    if kind in WRITERS:
        folder.mkdir()
        WRITERS[kind](folder)
    else:
        server.cli("pull", "a/m", folder, "--format", kind)
    slack = SPLIT.get(kind, 0) + MIB // 4

    before = received(server)
    server.cli("push", folder, "a/again")
    assert received(server) - before < slack
    assert tensors(server, "a/again") == tensors(server, "a/m")

    before = sum(pack.stat().st_size for pack in server.packs())
    server.cli("push", folder, "b/m")
    written = sum(pack.stat().st_size for pack in server.packs()) - before
    assert SIZE - MIB < written < SIZE + slack
    assert tensors(server, "b/m") == tensors(server, "a/m")
    server.cli("pull", "b/m", tmp_path / "back")
    assert folder_hashes(tmp_path / "back") == folder_hashes(folder)


@pytest.mark.parametrize("path", ["m.onnx", "m.npz", "m.minidb"])
@pytest.mark.parametrize(
    "bookmark", [[], [3], [2**64 - 1] * 4, [9, 5], [0, 2**40, 7, 2**41], [0] * 999]
)
def test_any_survey_that_comes_back_ends_in_a_plan_that_fits(
    stub, model, path, bookmark
):
    data = noise(100_000)
    upload = calls.begin(stub, model, {path: data})
    survey = pb.Survey(cuts=[9, 3, 2**63, 2**64 - 1], bookmark=bookmark, stop=True)
    survey.excerpts.add(offset=2**64 - 1, data=b"past the end")
    survey.excerpts.add(offset=len(data) - 1, data=b"across the end")
    head = pb.FileHead(path=path, data=data[:4096], survey=survey)
    (plan,) = stub.PlanFiles(pb.PlanFilesRequest(upload_id=upload, heads=[head])).plans
    assert not plan.HasField("survey")
    assert list(plan.ends) == [9, len(data)]

"""The calls behind the pages, at their edges."""

import math
import random

import numpy as np
import onnx
import pytest

import calls
from samples import floats
from stubs import pb


def leaves(stub, ref, prefix=""):
    request = pb.BrowseRequest(ref=ref, prefix=prefix, page_size=3)
    for page in calls.pages(stub.Browse, request):
        for entry in page.entries:
            if entry.HasField("group"):
                inside = list(leaves(stub, ref, entry.group.prefix))
                assert entry.group.count == entry.group.size == len(inside) > 1
                yield from inside
            else:
                yield entry.blob.name


def test_the_tree_has_each_name_once(stub, model):
    choose = random.Random(1).choices
    names = {"".join(choose("a./01\u00e9", k=n % 6)) for n in range(600)}
    calls.put(stub, model, dict.fromkeys(names, np.zeros(1, np.uint8)))
    assert sorted(leaves(stub, model)) == sorted(names)


def test_layers_are_in_the_order_of_their_numbers(stub, model):
    names = [f"h.{n}.{part}" for n in (2, 9, 10, 100) for part in "bw"]
    calls.put(stub, model, dict.fromkeys(reversed(names), np.zeros(1, np.uint8)))
    assert list(leaves(stub, model)) == names


@pytest.mark.parametrize(
    "array",
    [
        floats(700, 900),
        floats(1, 3, 5, 7).astype(np.float16),
        np.arange(-5, 1000),
        np.array([True, False, True]),
        np.array(2.5),
        np.full(9, 7, np.uint8),
        np.array([-1e308, 0, 1e308]),
        np.array([np.nan, np.inf, 1, 0]),
        np.array([np.nan]),
        np.zeros((0, 3)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_a_preview_agrees_with_numpy(stub, model, array):
    calls.put(stub, model, {"t": array})
    preview = stub.PreviewBlob(pb.PreviewBlobRequest(ref=model, name="t"))
    finite = array[np.isfinite(array)].astype(np.longdouble)
    assert sum(preview.histogram) == preview.stats.finite_count == finite.size
    assert preview.zero_count == (finite == 0).sum()
    cells = preview.heat_map.cells
    assert len(cells) == preview.heat_map.rows * preview.heat_map.columns <= 64 * 128
    assert any(map(math.isnan, cells)) == (finite.size < array.size)
    if finite.size:
        assert preview.standard_deviation == pytest.approx(float(finite.std()))
        assert np.nanmax(np.abs(cells)) == np.abs(finite).max()


def test_a_graph_comes_a_stretch_at_a_time(stub, model):
    make = onnx.helper
    nodes = [
        make.make_node("Add", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"n{i}")
        for i in range(203)
    ]
    weights = [onnx.numpy_helper.from_array(floats(2), f"w{i}") for i in range(203)]
    start = make.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [2])
    file = make.make_model(make.make_graph(nodes, "g", [start], [], weights))
    calls.upload(stub, model, {"m.onnx": file.SerializeToString()})
    (graph,) = stub.GetOverview(pb.GetOverviewRequest(ref=model)).graphs

    def outline(first):
        return stub.OutlineGraph(
            pb.OutlineGraphRequest(
                ref=model, set=graph.set, name=graph.blob, first=first
            )
        )

    assert (outline(0).framework, outline(0).node_count, len(outline(0).nodes)) == (
        "onnx",
        203,
        200,
    )
    assert [(n.name, n.sources, n.weights, n.inputs) for n in outline(201).nodes] == [
        ("n201", [], ["w201"], ["x201"]),
        ("n202", [201], ["w202"], []),
    ]
    assert not outline(2**63).nodes


def test_a_diff_in_stretches_is_the_whole_diff(stub, model):
    calls.put(stub, model, {f"t{n}": floats(4, seed=n) for n in range(9)})
    calls.put(
        stub, model, {f"t{n}": floats(4, seed=n) * (n % 2 + 1) for n in range(3, 12)}
    )
    request = pb.DiffRequest(ref=model, from_ref=f"{model}@1", detailed=True)
    whole = [blob for answer in stub.Diff(request) for blob in answer.blobs]
    changed = [b.magnitude.relative for b in whole if b.change == pb.CHANGE_CHANGED]
    assert (len(whole), changed) == (12, [0.5] * 3)

    request.count, pieced = 4, []
    while True:
        answers = list(stub.Diff(request))
        pieced += [blob for answer in answers for blob in answer.blobs]
        request.first = answers[-1].next
        if not request.first:
            break
    assert pieced == whole

"""Tied weights come back tied, are pulled once, and are derived together."""

import pytest
import safetensors.torch
import torch

from support import assert_same

NEW = torch.full((2, 3), 7.0)


def state():
    """Only "a" and "b" are tied, but "c" has the same values."""
    tied = torch.arange(6.0).reshape(2, 3)
    return {"a": tied, "c": tied.clone(), "b": tied}


def save(client, ref, _):
    client.save(ref, state())


def push(client, ref, folder):
    torch.save(state(), folder / "pytorch_model.bin")
    client.push(folder, ref)


def convert_and_push(client, ref, folder):
    push(client, ref, folder)
    client.pull(ref, folder / "out", format="safetensors")
    client.push(folder / "out", ref)


def load(client, ref):
    loaded = client.load(ref, framework="torch")
    return {name: loaded[name] for name in sorted(loaded)}


@pytest.mark.parametrize("store", [save, push, convert_and_push])
def test_tied_names_stay_tied(client, ref, tmp_path, caplog, store):
    store(client, ref, tmp_path)
    for name, value in ("a", NEW), ("b", NEW + 1):
        client.derive(ref, {name: value}, derive_from=ref)
        assert_same(load(client, ref), {"a": value, "b": value, "c": state()["c"]})
    assert "tied names get the new values too: 'b'" in caplog.text


@pytest.mark.parametrize("store", [save, push])
def test_giving_both_unties_them(client, ref, tmp_path, store):
    store(client, ref, tmp_path)
    client.derive(ref, {"a": NEW, "b": NEW + 1}, derive_from=ref)
    client.derive(ref, {"a": NEW + 2}, derive_from=ref)
    assert_same(load(client, ref), {"a": NEW + 2, "b": NEW + 1, "c": state()["c"]})


@pytest.mark.parametrize("other", ["lm_head.weight", "encoder.shared.weight"])
def test_what_equals_the_embedding_is_tied_to_it(client, ref, tmp_path, other):
    names = [other, "model.embed_tokens.weight"]
    tensors = {name: state()["a"] for name in names}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    client.push(tmp_path, ref)
    client.derive(ref, {names[1]: NEW}, derive_from=ref)
    assert_same(load(client, ref), dict.fromkeys(names, NEW))


def test_a_checkpoint_takes_the_place_of_its_copy(client, ref, tmp_path):
    (folder := tmp_path / "in").mkdir()
    safetensors.torch.save_file({"a": state()["a"]}, folder / "model.safetensors")
    push(client, ref, folder)
    client.derive(ref, {"c": NEW}, derive_from=ref, set="pytorch_model.bin")
    client.pull(ref, tmp_path / "out")
    (only,) = (tmp_path / "out").glob("[!.]*")
    assert only.name == "model.safetensors"
    assert_same(safetensors.torch.load_file(only)["c"], NEW)


@pytest.mark.parametrize("store", [save, convert_and_push])
@pytest.mark.parametrize(
    ("read", "options"), [("load", {}), ("load", {"dtype": "float16"}), ("attach", {})]
)
def test_they_come_back_as_one_tensor(client, ref, tmp_path, store, read, options):
    store(client, ref, tmp_path)
    loaded = getattr(client, read)(ref, framework="torch", **options)
    assert loaded["a"] is loaded["b"]
    loaded["a"].zero_()
    assert loaded["c"].sum() == 15
    assert client.manifest(ref).ties == {"b": "a"}


def test_they_stay_tied_in_a_nested_state_and_on_a_device(client, ref):
    client.save(ref, {"model": state(), "step": 1})
    for device in "cpu", "as-saved":
        model = client.load(ref, device=device)["model"]
        assert_same(model, state())
        assert model["a"] is model["b"]


def test_a_load_sends_them_once(client, ref):
    weight, totals = torch.ones(1 << 20), []
    client.save(ref, {"a": weight, "b": weight})
    client.load(ref, progress=lambda _, total: totals.append(total))
    assert set(totals) == {weight.nbytes}


@pytest.mark.parametrize(
    ("saved", "format", "names"),
    [
        (state(), None, {"a", "c"}),
        (state(), "safetensors", {"a", "b", "c"}),
        (state() | {"step": 1}, None, {"a", "b", "c", "tensorkeep.structure"}),
    ],
)
def test_a_pull_writes_them_once(client, ref, tmp_path, caplog, saved, format, names):
    client.save(ref, saved)
    client.pull(ref, tmp_path, format=format)
    with safetensors.safe_open(tmp_path / "model.safetensors", "pt") as file:
        assert set(file.keys()) == names
        assert file.metadata()["tensorkeep.tied.b"] == "a"
    assert ("tie again: 'b'" in caplog.text) == ("b" not in names)


def test_a_pull_writes_both_once_they_differ(client, ref, tmp_path):
    client.save(ref, state())
    client.derive(ref, {"a": NEW, "b": NEW + 1})
    client.pull(ref, tmp_path)
    assert_same(
        safetensors.torch.load_file(tmp_path / "model.safetensors")["b"], NEW + 1
    )

"""What a state may hold besides arrays, containers and plain values."""

import argparse
import dataclasses
import enum
import json
import random
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch

import tensorkeep


class Stage(enum.Enum):
    WARM = 1
    HOT = "hot"


class Rights(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass(frozen=True, slots=True)
class Fixed:
    value: object


@dataclasses.dataclass
class Settings:
    rate: float
    built = 0

    def __post_init__(self):
        self.doubled = 2 * self.rate
        Settings.built += 1


@dataclasses.dataclass
class Finalized:
    def __del__(self):
        pass


def stored(client, ref, node):
    document = json.dumps({"version": 1, "state": {"dict": [["a", node]]}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "tensorkeep._structure.Flattened.document", lambda *_: document.encode()
        )
        client.save(ref, {})
    return client.load(ref)["a"]


@pytest.mark.parametrize(
    "value",
    [
        Path("runs/\udcff"),
        Stage.HOT,
        Rights.READ | Rights.WRITE,
        Pair(1, Pair("a", None)),
        Fixed([Stage.WARM]),
        argparse.Namespace(lr=0.1, to=Path("a")),
        SimpleNamespace(dtype=torch.bfloat16, device=torch.device("cuda:1")),
        {Stage.WARM: 1, (Path("a"), 2): 3},
        {1, "a", (2, 3)},
        frozenset(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_comes_back_as_it_was(client, ref, value):
    client.save(ref, {"a": value})
    loaded = client.load(ref)["a"]
    assert (type(loaded), loaded) == (type(value), value)


def test_a_dataclass_keeps_its_attributes_with_no_constructor_run(client, ref):
    client.save(ref, {"a": Settings(0.5), "b": Fixed(torch.ones(2))})
    built = Settings.built
    state = client.load(ref)
    assert (vars(state["a"]), Settings.built) == ({"rate": 0.5, "doubled": 1}, built)
    assert state["b"].value.tolist() == client.get(ref, "b.value").tolist() == [1, 1]


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (random.Random(1), lambda g: g.gauss(0, 1)),
        (np.random.RandomState(1), lambda g: g.normal()),
        (np.random.default_rng(1), lambda g: g.normal()),
        (np.random.Generator(np.random.Philox(1)), lambda g: g.normal()),
    ],
)
def test_a_generator_goes_on_where_it_was(client, ref, generator, draw):
    draw(generator)
    client.save(ref, {"rng": generator})
    loaded = client.load(ref)["rng"]
    assert [draw(loaded) for _ in range(3)] == [draw(generator) for _ in range(3)]


@pytest.mark.parametrize(
    "label",
    [
        "this:X",
        "subprocess:Popen",
        "os:system",
        f"{__name__}:Finalized",
        f"{__name__}:Settings",
    ],
)
def test_a_stored_name_imports_and_runs_nothing(client, ref, label, caplog):
    attributes = {"dict": [["args", "false"]]}
    assert stored(client, ref, {"dataclass": [label, attributes]}) == SimpleNamespace(
        args="false"
    )
    assert stored(client, ref, {"enum": [label, {"tuple": ["A", 5]}]}) == 5
    assert stored(client, ref, {"named_tuple": [f"{label}:x", {"tuple": [1]}]}) == (1,)
    assert caplog.text.count("is not imported, or has changed") == 2
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "node",
    [
        {"torch_dtype": ["load", None]},
        {"torch_device": ["nowhere", None]},
        {"rng": ["Generator", {"dict": [["bit_generator", "test"]]}]},
        {"rng": ["random", 5]},
        {"dataclass": [5, None]},
        {"path": []},
    ],
)
def test_an_object_that_makes_no_sense_is_an_error(client, ref, node):
    with pytest.raises(tensorkeep.Error, match="malformed"):
        stored(client, ref, node)

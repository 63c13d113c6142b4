"""The result classes have the fields that tensorkeep/client/fields.h lists."""

import dataclasses
import re
from pathlib import Path

import pytest

from tensorkeep import _types

HEADER = Path(__file__).resolve().parents[2] / "tensorkeep/client/fields.h"
LISTS = dict(
    re.findall(r"^TK_RESULT\((\w+)\) {(.*?)^}", HEADER.read_text(), re.M | re.S)
)
CLASSES = [
    name for name, value in vars(_types).items() if dataclasses.is_dataclass(value)
]

# Classes that fields.h does not drive, and fields that only Python has.
UNLISTED = {"BlobDiff", "BlobInfo", "Loaded", "Pin", "Quantization", "Upload"}
EXTRA = {"Manifest": {"why_empty"}}


def python_names(body):
    for member, options in re.findall(
        r"TK_\w+\((?:proto[^,]*, )?(\w+),(.*?)\);", body, re.S
    ):
        renamed = re.search(r'\.python = "(\w+)"', options)
        if ".python = kHidden" not in options:
            yield renamed[1] if renamed else member


@pytest.mark.parametrize("name", sorted(set(CLASSES) - UNLISTED))
def test_a_class_has_the_listed_fields(name):
    declared = {field.name for field in dataclasses.fields(getattr(_types, name))}
    assert declared == set(python_names(LISTS[name])) | EXTRA.get(name, set())

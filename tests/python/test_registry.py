"""Messages, lineage, notes, searches, protected tags, promotion and renaming."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import tensorkeep
from support import MIB, random_bytes


def refs(found):
    return [one.version.ref for one in found]


def test_every_write_takes_a_message_and_parents(client, namespace, ref, tmp_path):
    base = client.save(f"{namespace}/base", {"w": np.arange(3)})
    (tmp_path / "a.txt").write_text("a")
    state = {"w": np.arange(3)}
    for write in [
        lambda **more: client.put(ref, np.arange(3), **more),
        lambda **more: client.put(ref, random_bytes(3 * MIB), **more),
        lambda **more: client.push(tmp_path, ref, **more),
        lambda **more: client.save(ref, state, wait=False, **more).result(),
        lambda **more: client.save(ref, state, **more),
        lambda **more: client.derive(ref, state, derive_from=base, **more),
    ]:
        version = write(message="why", parents=[base])
        assert (version.message, version.author) == ("why", None)
        assert client.details(version).parents == (
            tensorkeep.Parent(base.ref, base.digest, "live"),
        )
    assert len(client.find(parent=base)) == 6


def test_notes_change_and_are_found(client, namespace, ref):
    first, second = (
        client.put(ref, np.array(n), metadata={"n": str(n)}) for n in (1, 2)
    )
    assert client.set_notes(first, {"f1": "0.9", "x": ""}) == {"f1": "0.9", "x": ""}
    assert (
        client.set_notes(first, {"x": None})
        == client.details(first).notes
        == {"f1": "0.9"}
    )
    assert client.tag(second, "prod", message="best").message == "best"
    assert client.details(first).version.digest == first.digest

    assert refs(client.find(namespace, notes={"f1": "0.9"})) == [first.ref]
    assert client.find(namespace, metadata={"n": "2"}, tag="prod") == [
        tensorkeep.TaggedVersion(second, ("prod",))
    ]
    assert refs(client.find(ref, since=timedelta(hours=1))) == [second.ref, first.ref]
    assert client.find(ref, before=datetime.now() - timedelta(hours=1)) == []
    for wrong in ({"tag": ""}, {"by": ""}, {"since": 5}):
        with pytest.raises(tensorkeep.InvalidRequestError):
            client.find(**wrong)


def test_a_version_is_promoted_protected_and_renamed(client, namespace, ref):
    space = f"{namespace}-live/"
    good = client.save(ref, {"w": np.ones(3)})
    bad = client.save(ref, {"w": np.full(3, np.inf)})
    rule = client.protect(space, "prod", by="release", require_finite=True)
    assert client.protections(space) == [rule]
    assert rule == tensorkeep.Protection(space, "prod", ("release",), True)

    with pytest.raises(tensorkeep.Error, match="'w'"):
        client.promote(bad, f"{space}m:prod")
    copy = client.promote(good, f"{space}m:prod", message="ship")
    assert (copy.digest, copy.message) == (good.digest, "ship")
    with pytest.raises(tensorkeep.Error) as failure:
        client.delete(copy, force=True)
    assert failure.value.reason == "TAG_PROTECTED"

    assert client.rename(f"{space}m", f"{space}n").version_count == 1
    assert client.load(f"{space}n:prod")["w"].tolist() == [1, 1, 1]
    assert client.unprotect(space, "prod") == rule

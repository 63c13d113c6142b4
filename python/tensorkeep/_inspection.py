"""The methods of `Client` that look into versions, or watch for new ones."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ._arguments import Ref, Seconds, optional_text, ref_text, text
from ._call import call_args
from ._connection import Connection
from ._types import BlobStats, Changes, Difference, PickledFile


class Inspection(Connection):
    """A base of `Client`."""

    def blob_stats(
        self, ref: Ref, *, set: str | None = None, timeout: Seconds | None = None
    ) -> dict[str, BlobStats]:
        """The range, mean, NaNs and infinities of each tensor that has numbers."""
        listed = self._client().blob_stats(
            ref_text(ref), optional_text(set, "set"), self._begin(timeout, ref).args()
        )
        return {stats.name: stats for stats in listed}

    def pickles(
        self, ref: Ref, *, timeout: Seconds | None = None
    ) -> dict[str, PickledFile]:
        """What `torch.load` would import and may call, for each file with pickles."""
        listed = self._client().pickles(ref_text(ref), self._begin(timeout, ref).args())
        return {file.path: file for file in listed}

    def graph(
        self,
        ref: Ref,
        name: str | None = None,
        *,
        set: str | None = None,
        tidy: bool = False,
        timeout: Seconds | None = None,
    ) -> dict[str, Any]:
        """A version's computation graph, as `tensorkeep graph --json` gives it.

        Args:
            name: The graph's blob, if the weight set has several.
            set: By default, the first that has a graph.
            tidy: Declare the root graph's true inputs and outputs.
        """
        document = self._client().graph(
            ref_text(ref),
            None if name is None else text(name, "name"),
            optional_text(set, "set"),
            bool(tidy),
            self._begin(timeout, ref).args(),
        )
        graph: dict[str, Any] = json.loads(document)
        return graph

    def diff(
        self,
        before: Ref,
        after: Ref,
        *,
        set: str | None = None,
        timeout: Seconds | None = None,
    ) -> Difference:
        """How two versions differ. The server compares them."""
        return self._client().diff(
            ref_text(before),
            ref_text(after),
            optional_text(set, "set"),
            self._begin(timeout, before, after).args(),
        )

    def watch(
        self, ref: str, *, after: str | None = None, timeout: Seconds | None = None
    ) -> Iterator[Changes]:
        """Yields a model's commits and tag moves, or one tag's moves, without end.

        Args:
            after: The cursor of an earlier result. Without one, the first result
                comes at once, and says only what the ref names now.
            timeout: How long to wait for each result.
        """
        ref, cursor = text(ref, "a ref"), optional_text(after, "after")
        args = self._begin(timeout, ref).args()
        while True:
            changes = self._client().watch(ref, cursor, args)
            cursor, args = changes.cursor, call_args(timeout)
            yield changes

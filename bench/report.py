"""Takes interleaved samples, and turns them into a Markdown table."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

# One run of one contender; it may give several named figures.
Trial = Callable[[], Mapping[str, float]]


def interleave(runs: int, trials: Sequence[Trial]) -> dict[str, list[float]]:
    """Runs the trials in turn, so that a slow spell of the machine hits them all."""
    samples: dict[str, list[float]] = defaultdict(list)
    for run in range(runs):
        first = run % len(trials)
        for trial in [*trials[first:], *trials[:first]]:
            # No trial pays for the writes and deletions of the one before.
            os.sync()
            for name, value in trial().items():
                samples[name].append(value)
                print(f"  run {run + 1}: {name} {number(value)}", file=sys.stderr)
    return samples


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Row:
    """Our samples beside a baseline's, and bounds on the ratio of the medians."""

    measure: str
    unit: str
    ours: Sequence[float]
    baseline: str
    theirs: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    # A limit must hold in every run, so its rows take the maximum instead.
    summary: Callable[[Sequence[float]], float] = median

    def cells(self) -> list[str]:
        target = f"≥ {self.at_least}" if self.at_least else f"≤ {self.at_most}"
        ours = self._figure(self.ours)
        if not self.theirs:
            return [self.measure, ours, self.baseline, "", "", target, "not measured"]
        ratio = self.summary(self.ours) / self.summary(self.theirs)
        met = (self.at_least or 0) <= ratio <= (self.at_most or ratio)
        verdict = [f"{ratio:.2f}", target, "yes" if met else "**no**"]
        if self.at_least is None and self.at_most is None:
            verdict[1:] = "", ""
        return [self.measure, ours, self.baseline, self._figure(self.theirs), *verdict]

    def _figure(self, samples: Sequence[float]) -> str:
        text = f"{number(self.summary(samples))} {self.unit}"
        if len(samples) == 1:
            return text
        return f"{text} ({number(min(samples))} to {number(max(samples))})"


def table(rows: Iterable[Row]) -> str:
    header = [
        "Measure",
        "Tensorkeep",
        "Against",
        "Its figure",
        "Ratio",
        "Target",
        "Met",
    ]
    lines = [header, ["---"] * len(header), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

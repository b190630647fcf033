"""Runs contestants in turn, and reports each figure with its spread."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

Figures = Mapping[str, float]


def contest(entries: Sequence[Callable[[], Figures]], runs: int) -> dict[str, list[float]]:
    """Each run takes every entry once, and every other run takes them in reverse."""
    results: dict[str, list[float]] = defaultdict(list)
    for run in range(runs):
        for entry in reversed(entries) if run % 2 else entries:
            for name, value in entry().items():
                results[name].append(value)
    return results


def spread(values: Sequence[float], digits: int = 2) -> str:
    return (f"{statistics.median(values):,.{digits}f} "
            f"({min(values):,.{digits}f}-{max(values):,.{digits}f})")


def report(results: Mapping[str, Sequence[float]], ratios: Mapping[str, tuple[str, str]]) -> None:
    """Prints median (lowest-highest) of each figure, and of each ratio taken run by run."""
    lines = dict(results)
    for name, (above, below) in ratios.items():
        if above in results and below in results:
            lines[name] = [top / bottom for top, bottom in zip(results[above], results[below])]
    width = max(map(len, lines))
    for name, values in lines.items():
        print(f"{name:<{width}}  {spread(values)}", flush=True)

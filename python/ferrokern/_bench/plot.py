"""Draws each row's ratio as a bar."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ferrokern._bench.result import Result, three_digits

LONGEST_BAR = 6.0  # A longer bar is cut off, because it would flatten all the others.
STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 150,
    "svg.hashsalt": "ferrokern",  # Otherwise the ids in an SVG are random.
}


def check_possible(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise ValueError(f"the plot's name must end in .svg or .png, and is {path}")
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise ValueError("a plot needs matplotlib: pip install 'ferrokern[plots]'") from None


def save(draw: Callable[[], Any], path: Path) -> None:
    """The same results give the same bytes, whatever the user's settings for matplotlib are."""
    import matplotlib.style

    with matplotlib.style.context(["default", STYLE]):
        draw().savefig(path, metadata={"Date": None} if path.suffix.lower() == ".svg" else {})


def has_bar(result: Result) -> bool:
    return result.ratio is not None or result.check == "failed"


def draw(title: str, results: Sequence[Result]) -> Any:
    from matplotlib.figure import Figure

    results = list(filter(has_bar, results))
    if not results:
        raise ValueError("there is nothing to plot: none of these rows has a ratio to a peer")
    ratios = [None if result.check == "failed" else result.ratio for result in results]
    lengths = [min(ratio or 0, LONGEST_BAR) for ratio in ratios]
    figure = Figure(figsize=(9.5, 0.21 * len(results) + 1.5), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots()
    bars = axes.barh(range(len(results)), lengths, 0.68, tick_label=[r.work for r in results])
    axes.bar_label(bars, [three_digits(ratio) or "FAILED" for ratio in ratios], padding=4)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlim=(0, 1.12 * max(1, *lengths)), ylim=(len(results) - 0.4, -0.6))
    axes.set_xlabel("The fastest peer's time over ours: above 1, ferrokern is faster")
    return figure

"""A report as a picture: a bar for each row's ratio, and a panel of its own for the sweep."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferrokern._bench import sweep
from ferrokern._bench.report import Report
from ferrokern._bench.row import Result
from ferrokern._bench.table import figure

SUFFIXES = (".svg", ".png")

BLUE, ORANGE, INK, GREY = "#2b7bba", "#e8871e", "#1f2328", "#8c959f"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 10,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.left": False,
    # No colour of text reads well on both light and dark pages, so the picture brings its own page.
    "savefig.facecolor": "white",
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.2,
    "savefig.dpi": 150,
    "svg.hashsalt": "ferrokern",  # Otherwise the ids in an SVG are random.
}
TARGET_MARK: dict[str, Any] = {
    "marker": "|",
    "markersize": 11,
    "markeredgewidth": 1.6,
    "color": INK,
    "ls": "",
}

# In inches.
WIDTH, BAR_PITCH, PANEL_MARGINS, PAGE_MARGINS = 9.5, 0.21, 0.7, 0.7

# A longer bar is cut off, or it would flatten all the others.
LONGEST_BAR = 6.0


def check_possible(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"the plot's name must end in {' or '.join(SUFFIXES)}, and is {path}")
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise ValueError("a plot needs matplotlib: pip install 'ferrokern[plots]'") from None


def save(report: Report, path: Path) -> None:
    """The same report gives the same bytes, whatever the user's settings for matplotlib."""
    import matplotlib.style

    undated = {"Date": None} if path.suffix.lower() == ".svg" else {}
    with matplotlib.style.context(["default", STYLE]):
        draw(report).savefig(path, metadata=undated)


def draw(report: Report) -> Any:
    from matplotlib.figure import Figure

    drawn = [r for r in report.results if r.ratio is not None or r.check == "failed"]
    places = sweep.places(report.machine.quick)
    rows = [result for result in drawn if result.id not in places]
    swept = {places[result.id]: result for result in drawn if result.id in places}
    in_order = dict.fromkeys(place.shape for place in places.values())
    shapes = [shape for shape in in_order if any(place.shape == shape for place in swept)]
    if not drawn:
        raise ValueError("there is nothing to plot: none of these rows has a ratio to a peer")

    heights = [len(lines) * BAR_PITCH + PANEL_MARGINS for lines in (rows, shapes) if lines]
    page = Figure(figsize=(WIDTH, sum(heights) + PAGE_MARGINS), layout="constrained")
    page.suptitle(heading(report), fontsize=11, fontweight="bold")
    areas = page.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if rows:
        draw_rows(areas[0], rows)
    if swept:
        draw_sweep(areas[-1], swept, shapes)
    draw_legend(page, drawn, report.float32_remark)
    return page


def heading(report: Report) -> str:
    machine = report.machine
    peers = " and ".join(f"{name} {version}" for name, version in machine.peers.items())
    sizes = ", at quick sizes" if machine.quick else ""
    return (
        f"ferrokern {machine.version} against {peers}, on {machine.card or machine.device}{sizes}"
    )


def draw_rows(area: Any, results: Sequence[Result]) -> None:
    axes = area.subplots()
    label_lines(axes, [result.work for result in results])
    label_width = scale(axes, results, share_for_labels=0.12)
    for line, result in enumerate(results):
        draw_bar(axes, line, result, label_width)
    axes.set_xlabel("The faster peer's time over ours: beyond 1, ferrokern is faster")


def draw_sweep(area: Any, results: Mapping[sweep.Place, Result], shapes: Sequence[str]) -> None:
    dtypes = list(dict.fromkeys(place.dtype for place in results))
    columns = area.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
    label_lines(columns[0], shapes)
    for axes, dtype in zip(columns, dtypes, strict=True):
        axes.set_title(f"matmul {dtype}")
        label_width = scale(axes, results.values(), share_for_labels=0.25)
        for place, result in results.items():
            if place.dtype == dtype:
                draw_bar(axes, shapes.index(place.shape), result, label_width)
    area.supxlabel(f"{sweep.PEER}'s time over ours, by shape (M x N x K)", fontsize=9)


def label_lines(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def scale(axes: Any, results: Iterable[Result], share_for_labels: float) -> float:
    """Fits the axis to the bars and their labels, and returns a label's width on it."""
    ends = [max(result.ratio or 0, result.target or 0) for result in results]
    longest = min(max(1.0, *ends), LONGEST_BAR)
    axes.set_xlim(0, longest * (1 + share_for_labels))
    axes.axvline(1, color=GREY, linewidth=0.8, zorder=0)
    return longest * share_for_labels


def draw_bar(axes: Any, line: int, result: Result, label_width: float) -> None:
    if result.check == "failed" or result.ratio is None:
        write_beside(axes, 0, line, "FAILED", fontweight="bold")
        return
    end = min(result.ratio, LONGEST_BAR)
    axes.barh(line, end, height=0.68, color=ORANGE if result.met is False else BLUE)
    label = figure(result.ratio)
    if result.ratio > LONGEST_BAR:
        axes.plot(end * 0.97, line, marker=(2, 0, -25), markersize=13, mew=3, color="white")
    if result.target is not None and result.target > LONGEST_BAR:
        label += f" (target {result.target:g})"
    elif result.target is not None:
        axes.plot(result.target, line, **TARGET_MARK)
        if end < result.target < end + label_width:
            end = result.target
    write_beside(axes, end, line, label, bbox={"color": "white", "pad": 0.5})


def write_beside(axes: Any, x: float, line: int, text: str, **style: Any) -> None:
    axes.annotate(
        text, (x, line), (4, 0), textcoords="offset points", va="center_baseline", **style
    )


def draw_legend(page: Any, results: Sequence[Result], remark: str | None) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    entries: list[Any] = [Patch(color=BLUE, label="ratio")]
    if any(result.met is False and result.check != "failed" for result in results):
        entries.append(Patch(color=ORANGE, label="short of its target"))
    if any(result.target is not None for result in results):
        entries.append(Line2D([], [], label="target", **TARGET_MARK))
    page.legend(handles=entries, loc="outside lower center", ncols=3, frameon=False, title=remark)

"""The results of a run, as a table, a plot or JSON."""

import json
import math
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

import ferrokern as fk
from ferrokern import _native
from ferrokern._bench.comparison import Bench
from ferrokern._bench.result import Result, three_digits
from ferrokern._bench.rows import built_in_rows, select

JSON_FORMAT = 2  # Format 1 only has more keys, so the same code reads both.
LONGEST_BAR = 6.0  # A longer bar is cut off, because it would flatten all the others.
# Without a salt, the ids in an SVG are random.
STYLE = {"font.size": 9, "text.parse_math": False, "savefig.dpi": 150, "svg.hashsalt": "ferrokern"}


@dataclass(frozen=True)
class Report:
    version: str
    python: str
    device: str
    description: str
    peers: dict[str, str]
    quick: bool
    notes: list[str]
    rows: Sequence[Result]

    @staticmethod
    def rows_to_measure(device: str, quick: bool, patterns: Sequence[str]) -> list[Any]:
        return select(built_in_rows(device, quick), patterns)

    @classmethod
    def of(cls, bench: Bench, notes: list[str]) -> Self:
        versions = {peer.name: str(peer.module.__version__) for peer in bench.peers}
        machine = platform.python_version(), bench.device, _native.describe(bench.device)
        rows = [bench.results[row.id] for row in bench.rows]
        return cls(fk.__version__, *machine, versions, bench.quick, notes, rows)

    def heading(self) -> list[str]:
        peers = ", ".join(f"{name} {version}" for name, version in self.peers.items())
        lines = [
            f"ferrokern {self.version} on {self.device}: {self.description}",
            f"Against {peers}. The ratio is the fastest peer's time over ours.",
        ]
        if "(sm_90," in self.description and any("matmul float32" in r.work for r in self.rows):
            lines.append(
                "By default, a large float32 matmul is six bfloat16 products on tensor cores."
            )
        if self.quick:
            lines.append("These are quick sizes: the figures say little about speed.")
        return lines

    def table(self) -> str:
        peers = [*self.peers, *(name for row in self.rows for name in row.peers)]
        rows = [row.cells(peers) for row in self.rows]
        columns = []
        for name in filter(lambda name: any(row[name] for row in rows), rows[0]):
            cells = [name, *(row[name] or "-" for row in rows)]
            align = str.ljust if name in ("id", "work", "unit", "check") else str.rjust
            columns.append([align(cell, max(map(len, cells))) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        notes = [f"{row.id}: {note}" for row in self.rows for note in row.notes]
        return "\n".join([*self.heading(), "", *lines, "", *self.notes, *notes]).rstrip()

    def draw(self) -> Any:
        """Returns a figure with a bar for each ratio."""
        from matplotlib.figure import Figure

        if not (rows := [row for row in self.rows if row.has_bar]):
            raise ValueError("there is nothing to plot: none of these rows has a ratio to a peer")
        ratios = [None if row.check == "failed" else row.ratio for row in rows]
        lengths = [min(ratio or 0, LONGEST_BAR) for ratio in ratios]
        figure = Figure(figsize=(9.5, 0.21 * len(rows) + 1.5), layout="constrained")
        figure.suptitle("\n".join(self.heading()))
        axes = figure.subplots()
        bars = axes.barh(range(len(rows)), lengths, 0.68, tick_label=[row.work for row in rows])
        axes.bar_label(bars, [three_digits(ratio) or "FAILED" for ratio in ratios], padding=4)
        axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
        axes.set(xlim=(0, 1.12 * max(1, *lengths)), ylim=(len(rows) - 0.4, -0.6))
        axes.set_xlabel("The fastest peer's time over ours: above 1, ferrokern is faster")
        return figure

    def plot(self, path: Path) -> None:
        """The same results give the same bytes, whatever the user's settings for matplotlib are."""
        import matplotlib.style

        with matplotlib.style.context(["default", STYLE]):
            self.draw().savefig(path, metadata={"Date": None})

    def write(self, path: Path) -> None:
        text = json.dumps({"format": JSON_FORMAT, **asdict(self)}, indent=2, ensure_ascii=False)
        path.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(path.read_text(encoding="utf-8-sig"))
            if document["format"] not in (1, JSON_FORMAT):
                raise ValueError(
                    f"its format is {document['format']!r}; a later release may read it"
                )
            if not document["rows"]:
                raise ValueError("it has no rows")
            report: Self = parse(document, cls, "the file")
        except (ValueError, TypeError, KeyError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is not what `ferrokern bench --json` writes: {why}") from None
        return report


def parse(value: Any, hint: Any, name: str) -> Any:
    """Converts a JSON value to the type `hint`, and ignores keys that the type does not have."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return None if value is None else parse(value, arguments[0], name)
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(value, dict):
        hints = get_type_hints(hint)
        return hint(**{key: parse(value[key], hints[key], key) for key in hints if key in value})
    if origin in (list, Sequence) and isinstance(value, list):
        return [parse(item, arguments[0], name) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: parse(item, arguments[1], name) for key, item in value.items()}
    is_number = hint is float and isinstance(value, int | float) and math.isfinite(value)
    is_listed = origin is Literal and value in arguments
    if is_number or is_listed or (hint in (str, bool) and isinstance(value, hint)):
        return value
    raise ValueError(f"{name!r} cannot be {value!r}")

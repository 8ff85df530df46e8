"""Adds the targets and the hardware's limits to the report of `ferrokern bench`."""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from benches import targets
from benches.peaks import UNITS
from benches.roofline import measure_shares
from benches.row import Row
from benches.rows import select_rows
from benches.tensor_calls import TRITON
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import is_gpu
from ferrokern._bench.report import LONGEST_BAR, Report
from ferrokern._bench.result import LEFT_OUT, Result, three_digits


@dataclass
class FullResult(Result):
    target: float | None = None  # The lowest `ratio` that meets the target.
    limit: float | None = None  # In a row without peers, `ours` must stay below this.
    least_share: float | None = None  # The lowest `hardware_share` that meets the target.
    met: bool | None = None
    hardware_share: float | None = None  # The shortest time that the hardware allows, over ours.
    limited_by: str | None = None  # The peak rate that sets that time.

    def judge(self, bench: Bench) -> None:
        ratios = dict(targets.COMPILER_RATIOS)
        if bench.device == "cpu":
            ratios |= targets.CPU_RATIOS
        elif any(peer.name != "NumPy" for peer in bench.peers):  # Beating NumPy meets no target.
            ratios |= targets.GPU_RATIOS
        self.target = targets.look_up(ratios, self.id)
        self.limit = targets.look_up(targets.LIMITS, self.id)
        self.least_share = targets.look_up(targets.SHARES, self.id)
        if self.target is not None and self.ratio is not None:
            self.met = self.ratio >= self.target and self.check == "ok"
            # The peer that failed may have been the fastest.
            if self.met and any(LEFT_OUT in note for note in self.notes):
                self.met = None
        if self.limit is not None and self.ours is not None:
            self.met = self.ours < self.limit and self.check == "ok"
        if self.least_share is not None and self.hardware_share is not None:
            self.met = self.hardware_share >= self.least_share and self.check == "ok"

    def cells(self, peers: Sequence[str]) -> dict[str, str]:
        cells = super().cells(peers)
        check = cells.pop("check")
        target = "" if self.target is None else f"{self.target:.2f}"
        if self.least_share is not None:
            target = f"{self.least_share:.0%}"
        return cells | {
            "target": target if self.limit is None else f"< {self.limit:g}",
            "status": {True: "met", False: "short", None: ""}[self.met],
            "of limit": "" if self.hardware_share is None else f"{self.hardware_share:.0%}",
            "check": check,
        }


@dataclass(frozen=True)
class FullReport(Report):
    rows: Sequence[FullResult]
    commit: str | None = None
    driver_version: str | None = None
    hardware_limits: dict[str, float] = field(default_factory=dict)  # Bytes or operations a second.

    @staticmethod
    def rows_to_measure(device: str, quick: bool, patterns: Sequence[str]) -> list[Row]:
        return select_rows(device, quick, patterns)

    @classmethod
    def of(cls, bench: Bench, notes: list[str]) -> Self:
        peaks, shares, peak_notes = measure_shares(bench)
        rows = [FullResult(**vars(bench.results[row.id])) for row in bench.rows]
        for row in rows:
            row.hardware_share, row.limited_by = shares.get(row.id, (None, None))
            if not bench.quick:
                row.judge(bench)
        report = super().of(bench, notes + peak_notes)
        if any(TRITON in row.peers for row in rows):
            report.peers[TRITON] = version("triton")
        return replace(
            report,
            rows=rows,
            commit=output_of("git", "-C", str(Path(__file__).parent), "rev-parse", "HEAD"),
            driver_version=driver_version() if is_gpu(bench.device) else None,
            hardware_limits=peaks,
        )

    def heading(self) -> list[str]:
        first, *lines = super().heading()
        first += f", driver {self.driver_version}" if self.driver_version else ""
        first += f", commit {self.commit[:10]}" if self.commit else ""
        if any(" x " in row.work and "matmul" in row.work for row in self.rows):
            lines.append("A matmul's sizes are M x N x K.")
        peaks = [
            f"{name} {three_digits(self.hardware_limits[name] / unit.scale)} {unit.name}"
            for name, unit in UNITS.items()
            if name in self.hardware_limits
        ]
        return [first, *lines, *([f"Measured limits: {', '.join(peaks)}."] if peaks else [])]

    def draw(self) -> Any:
        figure = super().draw()
        (axes,) = figure.axes
        rows = [row for row in self.rows if row.has_bar]
        for line, (row, bar) in enumerate(zip(rows, axes.patches, strict=True)):
            if row.met is False:
                bar.set_color("tab:orange")
            if row.target is not None and row.target <= LONGEST_BAR:
                axes.plot(row.target, line, marker="|", markersize=11, color="black")
                axes.set_xlim(right=max(axes.get_xlim()[1], 1.05 * row.target))
        figure.supxlabel("A black mark is a row's target, and an orange bar is short of it.")
        return figure


def driver_version() -> str | None:
    with suppress(OSError):
        first_line = Path("/proc/driver/nvidia/version").read_text().partition("\n")[0]
        if found := re.search(r"\d{3,}(\.\d+)+", first_line):
            return found[0]
    return output_of("nvidia-smi", "--id=0", "--query-gpu=driver_version", "--format=csv,noheader")


def output_of(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()

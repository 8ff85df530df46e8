"""Checks and times every step of the ladder on the default device, and draws the result."""

import argparse
import importlib
import importlib.util
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import reference
from reference import Problem

import ferrokern as fk
from ferrokern._native import describe

# The side of the matrices that are added, the length that is summed, and the side of a product. On
# a GPU, those that only stream through memory are several times as large as its cache.
LARGE, TINY = (8192, 2**26, 4096), (40, 3000, 40)


@dataclass(frozen=True)
class Rung:
    name: str
    seconds: float


@dataclass(frozen=True)
class Family:
    """Rungs that all do the same work."""

    title: str
    unit: str
    work: float  # In that unit, times seconds.
    rungs: list[Rung]

    def rows(self) -> Iterator[tuple[Rung, float, str]]:
        """Each rung, its rate, and its gain over the one before."""
        for before, rung in zip([None, *self.rungs], self.rungs, strict=False):
            gain = f"{three_digits(before.seconds / rung.seconds)}x" if before else ""
            yield rung, self.work / rung.seconds, gain


def three_digits(value: float) -> str:
    """Or more, to do without an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def on_gpu() -> bool:
    return fk.default_device().startswith("cuda")


def measure(name: str, run: Callable[..., object], problem: Problem, numpy: bool = False) -> Rung:
    arrays = [*problem.inputs, problem.poisoned_output()]
    if not numpy:
        arrays = [fk.asarray(array) for array in arrays]
    run(*arrays)
    problem.check(arrays[-1])
    warmup, repeat = (3, 20) if on_gpu() else (0, 1)
    return Rung(name, fk.testing.time(lambda: run(*arrays), warmup=warmup, repeat=repeat))


def measure_step(script: str, function: str, problem: Problem, numpy: bool = False) -> Rung:
    # An `import` statement cannot name a module that starts with a digit.
    run = getattr(importlib.import_module(script), function)
    return measure(script.replace("_", " "), run, problem, numpy)


def additions(side: int) -> Family:
    problem = reference.addition(side, side)  # Step 1 takes a matrix as one long vector.
    rungs = [
        measure_step("01_vector_add", "add", problem, numpy=True),
        measure_step("02_matrix_add", "add", problem, numpy=True),
        measure_step("03_device_array", "add", problem),
        measure("fk.add", lambda a, b, out: fk.add(a, b, out=out), problem),
    ]
    return Family(f"add, {side} x {side}", "GB/s", 3 * 4 * side**2 / 1e9, rungs)


def sums(length: int) -> Family:
    problem = reference.summation(length)
    scripts = "04_sum_atomic", "05_sum_shared", "06_sum_shuffle", "07_sum_batched"
    rungs = [
        *(measure_step(script, "sum_into", problem) for script in scripts),
        measure("fk.sum", lambda x, total: fk.sum(x, keepdims=True, out=total), problem),
    ]
    return Family(f"sum, {length:,} elements", "GB/s", 4 * length / 1e9, rungs)


def products(side: int) -> Family:
    singles = reference.product(side, side, side)
    halves = reference.product(side, side, side, "float16")
    # `fk.matmul` gives its operands' type, and would need a second kernel for any other.
    all_halves = reference.product(side, side, side, "float16", out_dtype="float16")
    scripts = "08_matmul_naive", "09_matmul_tiled", "10_matmul_registers"
    rungs = [
        *(measure_step(script, "matmul", singles) for script in scripts),
        measure_step("11_matmul_tensor_cores", "matmul", halves),
        measure("fk.matmul", lambda a, b, c: fk.matmul(a, b, out=c), all_halves),
    ]
    title = f"matmul, {side} x {side} x {side}, in float16 from step 11 on"
    return Family(title, "TFLOP/s", 2 * side**3 / 1e12, rungs)


def save(path: Path, card: str, families: list[Family]) -> None:
    figures = {"card": card, "families": [asdict(family) for family in families]}
    path.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")


def load(path: Path) -> tuple[str, list[Family]]:
    figures = json.loads(path.read_text(encoding="utf-8"))
    return figures["card"], [
        Family(**{**family, "rungs": [Rung(**rung) for rung in family["rungs"]]})
        for family in figures["families"]
    ]


def print_table(card: str, families: list[Family]) -> None:
    for family in families:
        print(f"{family.title}\n  {'':24}{'ms':>10}{family.unit:>12}{'gain':>10}")
        for rung, rate, gain in family.rows():
            milliseconds = three_digits(1e3 * rung.seconds)
            print(f"  {rung.name:24}{milliseconds:>10}{three_digits(rate):>12}{gain:>10}".rstrip())
    print(f"measured on {card}")


def draw(path: Path, card: str, families: list[Family]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 7), layout="constrained")
    figure.suptitle(f"Each step's speed, and its gain over the one before, on {card}")
    heights = [len(family.rungs) for family in families]
    panels = figure.subplots(len(families), height_ratios=heights)
    for family, panel in zip(families, panels, strict=True):
        rungs, rates, gains = zip(*family.rows(), strict=True)
        colours = ["tab:gray" if rung.name.startswith("fk.") else "tab:orange" for rung in rungs]
        bars = panel.barh([rung.name for rung in rungs], rates, color=colours, log=True)
        labels = [
            three_digits(rate) + (f"  ({gain})" if gain else "")
            for rate, gain in zip(rates, gains, strict=True)
        ]
        panel.bar_label(bars, labels, padding=4)
        # The longest bar needs room for its label: a share of the axis, which counts in ratios.
        low, high = min(rates) / 2, max(rates)
        panel.set(xlim=(low, high * (high / low) ** 0.3), xlabel=family.unit)
        panel.set_title(family.title, loc="left", fontsize="medium")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    file = {"type": Path, "metavar": "FILE"}
    parser.add_argument("--json", **file, help="save the figures, with the card's name")
    parser.add_argument("--plot", **file, help="draw them, as .svg or .png")
    parser.add_argument("--from", **file, dest="saved", help="read saved figures, and run nothing")
    options = parser.parse_args()
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install 'ferrokern[plots]'")

    if options.saved:
        try:
            card, families = load(options.saved)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.saved} has no figures from --json: {error}")
    else:
        card = describe().rsplit(" (", 1)[0] if on_gpu() else fk.default_device()
        add_side, sum_length, matmul_side = LARGE if on_gpu() else TINY
        families = [additions(add_side), sums(sum_length), products(matmul_side)]

    print_table(card, families)
    if options.json:
        save(options.json, card, families)
    if options.plot:
        draw(options.plot, card, families)


if __name__ == "__main__":
    main()

"""Each row's share of the roofline: the shortest time that the hardware allows, over our time."""

import math

from benches import older_cards
from benches.examples.job import Example
from benches.kernels.case import KernelRow
from benches.peaks import HOPPER, UNITS, arch_in_use, measure_peaks
from benches.row import Row
from benches.sweep import Mean, mean_of_all
from ferrokern._bench.comparison import Bench, Comparison
from ferrokern._bench.peers import is_gpu
from ferrokern._bench.result import MICROSECONDS, OURS
from ferrokern._bench.work import ITEM_SIZES, Work

# On Hopper's tensor cores, a float32 product is made of this many bfloat16 products.
PRODUCTS_PER_FLOAT32 = 6

Needs = dict[str, int]  # Bytes or operations, by the name of the peak rate that limits them.
Share = tuple[float | None, str | None]  # The share, and the name of the peak that sets it.


def measure_shares(bench: Bench) -> tuple[dict[str, float], dict[str, Share], list[str]]:
    """Returns the peaks that the finished rows need, the shares by id, and notes on any gaps."""
    arch = arch_in_use(bench.device) if is_gpu(bench.device) else 0
    timed = [row for row in bench.rows if OURS in bench.results[row.id].seconds]
    limited = {row.id: needs for row in timed if (needs := needs_of_row(row, arch))}
    if limited and not is_gpu(bench.device):
        return {}, {}, ["No limits: they are measured only on a GPU."]

    names = [name for name in UNITS if any(name in needs for needs in limited.values())]
    peaks, notes = measure_peaks(names, bench)
    shares: dict[str, Share] = {}
    for row_id, needs in limited.items():
        if needs.keys() <= peaks.keys():  # A missing peak could be the one that limits this row.
            seconds, limited_by = max((needs[name] / peaks[name], name) for name in needs)
            shares[row_id] = seconds / bench.results[row_id].seconds[OURS], limited_by
    for row in bench.rows:
        if isinstance(row, Mean) and bench.results[row.id].ours is not None:
            parts = [shares.get(part_id, (None, None))[0] for part_id in row.part_ids]
            shares[row.id] = mean_of_all(parts), None
    return peaks, shares, notes


def needs_of_row(row: Row, arch: int) -> Needs:
    if isinstance(row, older_cards.OnOlderCard):
        return needs_of_row(row.comparison, min(arch, row.arch))
    # A row in microseconds measures the cost of a call, which the GPU does not limit.
    if isinstance(row, Comparison) and row.unit != MICROSECONDS:
        return needs_of_work(row.work, arch)
    if isinstance(row, KernelRow) and row.passes:
        return {"memory": row.bytes_moved}
    return row.job.needs if isinstance(row, Example) else {}


def needs_of_work(work: Work, arch: int) -> Needs:
    read = sum(map(math.prod, work.shapes)) * ITEM_SIZES[work.dtype]
    written = math.prod(work.result_shape) * ITEM_SIZES[work.dtype]
    needs = {"memory": read + written}
    if work.function == "matmul":
        needs |= arithmetic(work, arch)
    if work.on_host:  # PCIe carries both directions at once.
        needs |= {"upload": read, "download": written}
    return needs


def arithmetic(product: Work, arch: int) -> Needs:
    operations = 2 * math.prod(product.result_shape) * product.shapes[0][-1]
    if product.dtype in ("float16", "bfloat16"):
        return {"wgmma" if arch == HOPPER else "mma": operations}
    is_ieee = product.our_options.get("precision") == "ieee"
    if product.dtype == "float32" and arch == HOPPER and not is_ieee:
        return {"wgmma": PRODUCTS_PER_FLOAT32 * operations}
    return {product.dtype: operations}

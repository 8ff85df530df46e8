"""Each row's share of the hardware's limit: the least time that its work needs, over ours."""

from ferrokern._bench import older_cards
from ferrokern._bench.comparison import Comparison
from ferrokern._bench.examples.job import Example
from ferrokern._bench.libraries import is_gpu
from ferrokern._bench.peaks import HOPPER, UNITS, arch_in_use, measure_peaks
from ferrokern._bench.row import OURS, Bench, Row
from ferrokern._bench.sweep import Mean, mean_of_all
from ferrokern._bench.work import Work

PRODUCTS_PER_FLOAT32 = 6

Needs = dict[str, int]  # Bytes or operations, by the name of the peak that limits them.


def record_shares(bench: Bench) -> tuple[dict[str, float], list[str]]:
    """Measures the peaks that the finished rows need. Returns them, and why any are missing."""
    arch = arch_in_use(bench.device) if is_gpu(bench.device) else 0
    timed = [row for row in bench.rows if OURS in bench.results[row.id].seconds]
    limited = {row.id: needs for row in timed if (needs := needs_of_row(row, arch))}
    if limited and not is_gpu(bench.device):
        return {}, ["No limits: they are measured only on a GPU."]

    names = [name for name in UNITS if any(name in needs for needs in limited.values())]
    peaks, notes = measure_peaks(names, bench)
    for row_id, needs in limited.items():
        if needs.keys() <= peaks.keys():  # The missing one could be the one that counts.
            result = bench.results[row_id]
            seconds, result.limited_by = max((needs[name] / peaks[name], name) for name in needs)
            result.hardware_share = seconds / result.seconds[OURS]
    for row in bench.rows:
        if isinstance(row, Mean) and bench.results[row.id].ours is not None:
            shares = [bench.results[part_id].hardware_share for part_id in row.part_ids]
            bench.results[row.id].hardware_share = mean_of_all(shares)
    return peaks, notes


def needs_of_row(row: Row, arch: int) -> Needs:
    if isinstance(row, older_cards.OnOlderCard):
        return needs_of_row(row.comparison, min(arch, older_cards.ARCH))
    if isinstance(row, Comparison) and row.has_hardware_limit:
        return needs_of_work(row.work, arch)
    return row.job.needs if isinstance(row, Example) else {}


def needs_of_work(work: Work, arch: int) -> Needs:
    needs = {"memory": work.operand_bytes + work.result_bytes}
    if work.function == "matmul":
        needs |= arithmetic(work, arch)
    if work.on_host:  # The link carries both directions at once.
        needs |= {"upload": work.operand_bytes, "download": work.result_bytes}
    return needs


def arithmetic(product: Work, arch: int) -> Needs:
    if product.dtype in ("float16", "bfloat16"):
        return {"wgmma" if arch == HOPPER else "mma": product.operations}
    is_plain = arch != HOPPER or product.our_options.get("precision") == "ieee"
    if product.dtype == "float32" and not is_plain:
        return {"wgmma": PRODUCTS_PER_FLOAT32 * product.operations}
    return {product.dtype: product.operations}

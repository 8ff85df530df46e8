"""Every row, in the order of the table. The ids must stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

from benches.arrays import array_rows
from benches.compiling import CacheHit, Compile, CompileLong
from benches.examples import example_rows
from benches.gpt2_rows import gpt2_rows
from benches.kernels import attention_backward, built_in_matmul, float8, kernel_rows, products
from benches.leaks import MemoryGrowth
from benches.older_cards import OnOlderCard
from benches.row import Row
from benches.startup import FirstCall, NewProcess
from benches.sweep import Mean, sweep_rows
from benches.tensor_calls import tensor_rows
from benches.training import TrainingMemory, TrainingTime
from benches.user_kernels import fused_row
from ferrokern._bench.comparison import Comparison
from ferrokern._bench.peers import is_gpu
from ferrokern._bench.rows import FLOATS, add, built_in_rows, matmul, select
from ferrokern._bench.work import Work


def all_rows(device: str, quick: bool) -> list[Row]:
    rows: list[Row] = [*built_in_rows(device, quick)]
    if device != "cpu":
        rows += [*older_card_rows(quick), *sweep_rows(quick), fused_row(quick)]
        rows += [*example_rows(quick), NewProcess("new-process")]
    if is_gpu(device):
        rows += [*kernel_rows(quick), *product_summaries(quick), *matmul_rows(quick)]
        rows += [*array_rows(quick), *tensor_rows(quick)]
        rows += [*training_rows(quick), *gpt2_rows(quick), *first_call_rows(quick)]
    operations = 400 if quick else 100_000
    rows += [Compile("compile"), CompileLong("compile-long"), CacheHit("cache-hit")]
    return [*rows, MemoryGrowth("memory", operations)]


def older_card_rows(quick: bool) -> list[Row]:
    return [
        OnOlderCard(Comparison(f"sm80-{name}", matmul(FLOATS[name], 32 if quick else 4096)))
        for name in ("bf16", "f16", "f32")
    ]


def product_summaries(quick: bool) -> list[Row]:
    """The means of the rows for products of tiles, and those rows again for older cards."""
    rows: list[Row] = []
    for name, family in ("linear", products.linear_rows), ("attention", products.attention_rows):
        parts = [row.made_quick() if quick else row for row in family(on_hopper=False)]
        older = [OnOlderCard(replace(row, id=f"sm80-{row.id}")) for row in parts]
        title = f"{name}, geometric mean of {len(parts)} shapes"
        rows += [Mean(f"{name}-mean", title, [row.id for row in parts]), *older]
        rows.append(Mean(f"sm80-{name}-mean", f"{title}, for sm_80", [row.id for row in older]))
    part_ids = [row.id for row in attention_backward.ROWS]
    rows.append(Mean("backward-mean", "attention's backward pass, geometric mean", part_ids))
    for name in float8.SETTINGS:
        part_ids = [row.id for row in float8.rows_of(name)]
        title = f"{name}, geometric mean of {len(part_ids)} shapes"
        rows.append(Mean(f"{name}-mean", title, part_ids))
    return rows


def matmul_rows(quick: bool) -> list[Row]:
    """The built-in product on special values, and on older cards against Triton."""
    size = 256 if quick else 4096
    older = [
        OnOlderCard(row, arch)
        for arch in products.MMA_TILINGS
        for row in built_in_matmul.older_card_rows(size, arch)
    ]
    return [*built_in_matmul.special_rows(size), *older]


def training_rows(quick: bool) -> list[Row]:
    size = 64 if quick else 4096
    return [TrainingTime("train", size), TrainingMemory("train-memory", size)]


def first_call_rows(quick: bool) -> list[Row]:
    # The full sizes are large enough to get the same kernels as the largest arrays.
    vector, n = ((2**12,), 64) if quick else ((2**22,), 2048)
    return [
        FirstCall("first-add", add(vector, vector)),
        FirstCall("first-sum", Work("sum", "float32", [vector])),
        FirstCall("first-matmul-bf16", matmul("bfloat16", n)),
        FirstCall("first-matmul-f32", matmul("float32", n)),
    ]


def select_rows(device: str, quick: bool, patterns: Sequence[str]) -> list[Row]:
    """Returns the rows that match, and for each mean among them, the rows that it averages."""
    rows = all_rows(device, quick)
    means = [row for row in select(rows, patterns) if isinstance(row, Mean)]
    part_ids = [part_id for mean in means for part_id in mean.part_ids]
    return select(rows, [*patterns, *part_ids]) if patterns else rows

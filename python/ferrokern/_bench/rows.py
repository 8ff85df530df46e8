"""The table's rows and their targets. Ids are stable: scripts pick rows by them."""

from typing import Any

from ferrokern._bench.comparison import Comparison
from ferrokern._bench.compiling import CacheHit, Compile
from ferrokern._bench.examples import example_rows
from ferrokern._bench.leaks import MemoryGrowth
from ferrokern._bench.libraries import is_gpu
from ferrokern._bench.older_cards import OnOlderCard
from ferrokern._bench.row import MICROSECONDS, MILLISECONDS, Row
from ferrokern._bench.startup import FirstCall, NewProcess
from ferrokern._bench.sweep import sweep_rows
from ferrokern._bench.training import TrainingMemory, TrainingTime
from ferrokern._bench.user_kernels import Fused, Saxpy
from ferrokern._bench.work import Shape, Work


def rows_for(device: str, quick: bool) -> list[Row]:
    rows = cpu_rows(quick) if device == "cpu" else kernel_rows(quick)
    if is_gpu(device):
        rows += [*training_rows(quick), *first_call_rows(quick)]
    rows += [Compile("compile", 30), CacheHit("cache-hit", share_of_a_compile=1 / 20)]
    # Over 100,000 operations, the limit is 42 bytes each.
    return [*rows, MemoryGrowth("memory", operations=400 if quick else 100_000, limit_mib=4)]


def cpu_rows(quick: bool) -> list[Row]:
    vector, n = ((2**14,), 64) if quick else ((2**24,), 2048)
    return [
        Comparison("add", add(vector, vector), 1.0),
        Comparison("sum", Work("sum", "float32", [vector]), 1.0),
        Comparison("matmul-f32-2k", matmul("float32", n), 0.7),
    ]


def kernel_rows(quick: bool) -> list[Row]:
    side, n4k, n8k = (64, 32, 64) if quick else (16384, 4096, 8192)
    square, vector, quarter = (side, side), (side**2,), (side**2 // 4,)
    ieee = {"precision": "ieee"}
    small = add((1024,), (1024,), as_operator=True)
    return [
        Comparison("add", add(vector, vector), 0.99),
        Comparison("add-bf16", Work("add", "bfloat16", [vector, vector])),
        Comparison("add-broadcast", add(square, (side,))),
        Comparison("add-transposed", add(square, square, transposed=1, as_operator=True), 2.0),
        Comparison("exp", Work("exp", "float32", [vector])),
        Comparison("sum", Work("sum", "float32", [vector]), 0.99),
        Comparison("sum-axis0", Work("sum", "float32", [square], {"axis": 0}), 0.97),
        Comparison("sum-axis1", Work("sum", "float32", [square], {"axis": 1}), 0.97),
        Comparison("sum-short-rows", Work("sum", "float32", [(*quarter, 4)], {"axis": 1}), 3.0),
        Comparison("argmax", Work("argmax", "float32", [vector]), 1.05),
        Comparison("matmul-bf16-4k", matmul("bfloat16", n4k), 1.0),
        Comparison("matmul-bf16-8k", matmul("bfloat16", n8k), 1.0),
        Comparison("matmul-f16-4k", matmul("float16", n4k), 1.0),
        Comparison("matmul-f16-8k", matmul("float16", n8k), 1.0),
        Comparison("matmul-f32-4k", matmul("float32", n4k), 1.8),
        Comparison("matmul-f32-8k", matmul("float32", n8k), 2.0),
        Comparison("matmul-ieee-4k", matmul("float32", n4k, our_options=ieee), 0.7, remark="tiled"),
        Comparison("matmul-f64-4k", matmul("float64", n4k), 0.95),
        Comparison("matmul-f64-8k", matmul("float64", n8k), 0.95),
        Comparison("matmul-i32-4k", matmul("int32", n4k), 1.0),
        OnOlderCard(Comparison("sm80-bf16", matmul("bfloat16", n4k), 0.5)),
        OnOlderCard(Comparison("sm80-f16", matmul("float16", n4k), 0.5)),
        OnOlderCard(Comparison("sm80-f32", matmul("float32", n4k), 0.8)),
        *sweep_rows("bf16", quick, each_target=0.7, mean_target=1.0),
        *sweep_rows("f32", quick, each_target=0.7, mean_target=1.0),
        *sweep_rows("f64", quick, each_target=0.7, mean_target=0.9),
        Comparison("saxpy", Saxpy(vector), 0.95, remark="safe Rust against CUDA C++"),
        Comparison("fused", Fused(vector), 1.9, remark="a closure against eager"),
        *example_rows(quick),
        Comparison("host-add", add(quarter, quarter, on_host=True), 3.0, MILLISECONDS),
        Comparison("host-matmul", matmul("float32", n4k, on_host=True), 3.0, MILLISECONDS),
        Comparison("small-call", small, 1.3, MICROSECONDS, "per call", has_hardware_limit=False),
        NewProcess("new-process", 2.0),
    ]


def training_rows(quick: bool) -> list[Row]:
    size = 64 if quick else 4096
    # As in every row, a ratio is the peer's figure over ours. So this allows 1.5 times its memory.
    return [TrainingTime("train", size, 1.5), TrainingMemory("train-memory", size, 1 / 1.5)]


def first_call_rows(quick: bool) -> list[Row]:
    # Large enough to be given the kernels that large arrays get.
    vector, n = ((2**12,), 64) if quick else ((2**22,), 2048)
    return [
        FirstCall("first-add", add(vector, vector), limit_ms=500),
        FirstCall("first-sum", Work("sum", "float32", [vector]), limit_ms=500),
        FirstCall("first-matmul-bf16", matmul("bfloat16", n), limit_ms=500),
        FirstCall("first-matmul-f32", matmul("float32", n), limit_ms=500),
    ]


def add(a: Shape, b: Shape, **details: Any) -> Work:
    return Work("add", "float32", [a, b], **details)


def matmul(dtype: str, n: int, **details: Any) -> Work:
    return Work("matmul", dtype, [(n, n), (n, n)], **details)

"""The rows of `ferrokern bench`. Their ids must stay as they are, since scripts select by them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from ferrokern._bench.comparison import Comparison
from ferrokern._bench.result import MICROSECONDS, MILLISECONDS
from ferrokern._bench.work import Shape, Work

FLOATS = {"bf16": "bfloat16", "f16": "float16", "f32": "float32", "f64": "float64"}


def built_in_rows(device: str, quick: bool) -> list[Comparison]:
    if device == "cpu":
        vector, n = ((2**14,), 64) if quick else ((2**24,), 2048)
        return [
            Comparison("add", add(vector, vector)),
            Comparison("sum", Work("sum", "float32", [vector])),
            Comparison("matmul-f32-2k", matmul("float32", n)),
        ]
    side, n4k, n8k = (64, 32, 64) if quick else (16384, 4096, 8192)
    square, vector, quarter = (side, side), (side**2,), (side**2 // 4,)
    ieee = matmul("float32", n4k, our_options={"precision": "ieee"})
    return [
        Comparison("add", add(vector, vector)),
        Comparison("add-bf16", Work("add", "bfloat16", [vector, vector])),
        Comparison("add-broadcast", add(square, (side,))),
        Comparison("add-transposed", add(square, square, transposed=1, as_operator=True)),
        Comparison("exp", Work("exp", "float32", [vector])),
        Comparison("sum", Work("sum", "float32", [vector])),
        Comparison("sum-axis0", Work("sum", "float32", [square], {"axis": 0})),
        Comparison("sum-axis1", Work("sum", "float32", [square], {"axis": 1})),
        Comparison("sum-short-rows", Work("sum", "float32", [(*quarter, 4)], {"axis": 1})),
        Comparison("argmax", Work("argmax", "float32", [vector])),
        *(
            Comparison(f"matmul-{name}-{size}", matmul(dtype, n))
            for name, dtype in FLOATS.items()
            for size, n in (("4k", n4k), ("8k", n8k))
        ),
        Comparison("matmul-ieee-4k", ieee, remark="tiled"),
        Comparison("matmul-i32-4k", matmul("int32", n4k)),
        Comparison("host-add", add(quarter, quarter, on_host=True), MILLISECONDS),
        Comparison("host-matmul", matmul("float32", n4k, on_host=True), MILLISECONDS),
        Comparison("small-call", add((1024,), (1024,), as_operator=True), MICROSECONDS, "per call"),
    ]


def add(a: Shape, b: Shape, **details: Any) -> Work:
    return Work("add", "float32", [a, b], **details)


def matmul(dtype: str, n: int, **details: Any) -> Work:
    return Work("matmul", dtype, [(n, n), (n, n)], **details)


def select(rows: Sequence[Any], patterns: Sequence[str], owner: str = "this device") -> list[Any]:
    ids = [row.id for row in rows]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in ids):
            raise ValueError(f"no row matches {pattern!r}; {owner} has {', '.join(ids)}")
    return [row for row in rows if any(fnmatchcase(row.id, p) for p in patterns or ["*"])]

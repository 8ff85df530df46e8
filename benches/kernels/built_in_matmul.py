"""`fk.matmul` where random data and PyTorch's own kernels would not show its slow cases."""

import math
from collections.abc import Callable
from functools import partial

import ferrokern as fk
from benches.kernels.case import EPSILON, Case, Data, KernelRow, Output, Tensor
from benches.kernels.products import linear_by_mma
from benches.kernels.twins import Eager
from ferrokern._bench.rows import FLOATS


def with_one_nan(a: Tensor) -> Tensor:
    a[-1, -1] = math.nan
    return a


def with_one_huge_value(a: Tensor) -> Tensor:
    a[-1, -1] = 1e32
    return a


def causally_masked(a: Tensor) -> Tensor:
    return a + a.new_full(a.shape, -math.inf).triu(1)


# How each row changes the left operand. Only the last makes it take the plain kernel.
SPECIAL_VALUES: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "nan": ("one NaN", with_one_nan),
    "mask": ("a causal mask of -inf", causally_masked),
    "softmax": ("probabilities down to zero", lambda a: (20 * a).softmax(1)),
    "tiny": ("only values near 2^-110", lambda a: a * 2**-110),
    "huge": ("one value of 1e32", with_one_huge_value),
}


def product(a: Tensor, b: Tensor, out: Tensor) -> Output:
    """It has the tolerance of the other rows for `matmul`."""
    a, b = a.double(), b.double()
    return Output(out, a @ b, a.abs() @ b.abs() * 64 * EPSILON)


def special(data: Data, change: Callable[[Tensor], Tensor]) -> Case:
    rows, columns, depth = data.shape
    # With one sign in `b`, a masked row sums to -inf and not to NaN.
    a, b = change(data.normal(rows, depth)), data.normal(depth, columns).abs()
    out = data.empty(rows, columns)
    twin = Eager(data.torch.matmul, a, b, out=out)
    return Case(partial(fk.matmul, a, b, out=out), [twin], [product(a, b, out)])


def against_mma(data: Data, arch: int) -> Case:
    rows, columns, depth = data.shape
    x, w, out = data.normal(rows, depth), data.normal(columns, depth), data.empty(rows, columns)
    twins = linear_by_mma(x, w, None, out, arch)
    return Case(partial(fk.matmul, x, w.T, out=out), twins, [product(x, w.T, out)])


def special_rows(size: int) -> list[KernelRow]:
    return [
        cube(f"special-f32-{name}", f"with {title}", partial(special, change=it), "float32", size)
        for name, (title, it) in SPECIAL_VALUES.items()
    ]


def older_card_rows(size: int, arch: int) -> list[KernelRow]:
    set_up = partial(against_mma, arch=arch)
    return [
        cube(f"sm{arch}-matmul-{name}", "with B transposed", set_up, FLOATS[name], size)
        for name in ("bf16", "f16")
    ]


def cube(row_id: str, remark: str, set_up: Callable[[Data], Case], dtype: str, n: int) -> KernelRow:
    title = f"matmul {{}} {remark}"
    return KernelRow(row_id, title, set_up, dtype, (n, n, n), passes=0, flops_per_element=2)

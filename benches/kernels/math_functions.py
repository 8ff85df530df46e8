"""A row for each math function and float type, against CUDA's function.

Each thread sums the function at `TERMS` points, so arithmetic limits the speed, and not memory. It
starts at a random point in the lower half of the function's interval, and steps over half of it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ferrokern as fk
from benches.kernels.case import Case, Data, KernelRow, Output, Tensor
from benches.kernels.twins import Cuda
from ferrokern._bench.work import EPSILONS

TERMS = 32
# The slack, in epsilons. The sum's roundings may cost half of it, and the errors of the function
# and of the reference the other half. The tests hold each function to its own, tighter bound.
ROUNDINGS = 32
PIVOT = 2.5  # A function of two arguments is given `x` and `PIVOT - x`.


class Function(NamedTuple):
    name: str
    in_c: str
    low: float
    high: float
    arguments: int = 1
    reference: Callable[[Tensor], Tensor] | None = None  # Only if PyTorch lacks the name `in_c`.


FUNCTIONS = [
    Function("sqrt", "sqrt", 0.01, 100),
    Function("rsqrt", "rsqrt", 0.01, 100),
    Function("cbrt", "cbrt", 0.01, 100, reference=lambda x: x ** (1 / 3)),
    Function("hypot", "hypot", -10, 10, arguments=2),
    Function("exp", "exp", -10, 10),
    Function("exp2", "exp2", -10, 10),
    Function("exp_m1", "expm1", -4, 4),
    Function("powf", "pow", 0.1, 8, arguments=2),
    Function("ln", "log", 0.01, 100),
    Function("ln_1p", "log1p", -0.9, 10),
    Function("log2", "log2", 0.01, 100),
    Function("log10", "log10", 0.01, 100),
    Function("sin", "sin", -100, 100),
    Function("cos", "cos", -100, 100),
    Function("tan", "tan", -100, 100),
    Function("asin", "asin", -0.99, 0.99),
    Function("acos", "acos", -0.99, 0.99),
    Function("atan", "atan", -4, 4),
    Function("atan2", "atan2", -10, 10, arguments=2),
    Function("sinh", "sinh", -5, 5),
    Function("cosh", "cosh", -5, 5),
    Function("tanh", "tanh", -4, 4),
    Function("asinh", "asinh", -10, 10),
    Function("acosh", "acosh", 1.01, 20),
    Function("atanh", "atanh", -0.99, 0.99),
    Function("erf", "erf", -3, 3),
    Function("erfc", "erfc", -2, 6),
    Function("lgamma", "lgamma", 0.1, 20),
    Function("tgamma", "tgamma", 0.1, 6, reference=lambda x: x.lgamma().exp()),
]

RUST_KERNEL = """
#[kernel(T = [f32, f64])]
pub fn sum_of_{name}<T: GpuFloat>(step: f32, starts: &[T], out: Output<T>) {{
    for (i, slot) in out {{
        let mut x = starts[i];
        let mut sum = T::from(0.0);
        for _ in 0..{terms} {{
            sum += x.{name}({second});
            x += T::from(step);
        }}
        *slot = sum;
    }}
}}
"""

CUDA_KERNEL = """
extern "C" __global__ void sum_of_{name}(
    float step, const {T}* __restrict__ starts, {T}* __restrict__ out, int count
) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    {T} x = starts[i], sum = 0;
    for (int term = 0; term < {terms}; term++) {{
        sum += {name}(x{second});
        x += step;
    }}
    out[i] = sum;
}}
"""
C_TYPES = {"float32": ("float", "f"), "float64": ("double", "")}  # With their functions' suffix.

RUST = "use ferrokern_std::prelude::*;\n" + "".join(
    RUST_KERNEL.format(
        name=f.name, terms=TERMS, second=f"T::from({PIVOT}) - x" if f.arguments == 2 else ""
    )
    for f in FUNCTIONS
)
CUDA = "".join(
    CUDA_KERNEL.format(
        name=f.in_c + suffix, T=T, terms=TERMS, second=f", {PIVOT}f - x" if f.arguments == 2 else ""
    )
    for f in FUNCTIONS
    for T, suffix in C_TYPES.values()
)


def sum_of(function: Function, data: Data) -> Case:
    half = (function.high - function.low) / 2
    step = data.empty(1, dtype="float32").fill_(half / TERMS).item()
    starts, out = data.empty().uniform_(function.low, function.low + half), data.empty()

    reference = function.reference or getattr(data.torch, function.in_c)
    x, exact, magnitude = starts.clone(), 0.0, 0.0
    for _ in range(TERMS):
        term = reference(*(a.double() for a in [x, PIVOT - x][: function.arguments]))
        exact, magnitude = exact + term, magnitude + term.abs()
        x += step  # This rounds as it does in the kernels.

    kernel = getattr(fk.load(source=RUST), f"sum_of_{function.name}")
    twin = f"sum_of_{function.in_c}{C_TYPES[data.dtype][1]}"
    return Case(
        partial(kernel, step, starts, out),
        [Cuda(CUDA, twin, data.shape, (256,), step, starts, out, len(out))],
        [Output(out, exact, ROUNDINGS * EPSILONS[data.dtype] * magnitude)],
    )


ROWS = [
    KernelRow(
        f"user-math-{short_dtype}-{function.name}",
        f"{function.name} {{}}, {TERMS} times each (against CUDA's)",
        partial(sum_of, function),
        dtype,
        (length,),
        passes=0,
    )
    for short_dtype, dtype, length in [("f32", "float32", 2**24), ("f64", "float64", 2**23)]
    for function in FUNCTIONS
]

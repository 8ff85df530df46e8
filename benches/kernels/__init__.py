"""Rows for kernels that are written as plainly as a user would write them, on PyTorch's tensors.

Do not tune the Rust files here. When a row is short of its target, the compiler or the device
library has to change.
"""

from benches.kernels import (
    attention_backward,
    blocks,
    elementwise,
    float8,
    math_functions,
    products,
    row_wise,
    science,
    serving,
    sparse,
)
from benches.kernels.case import KernelRow


def kernel_rows(quick: bool) -> list[KernelRow]:
    families = [elementwise, row_wise, science, blocks, products, attention_backward, float8]
    families += [serving, sparse, math_functions]
    rows = [row for family in families for row in family.ROWS]
    return [row.made_quick() for row in rows] if quick else rows

"""The repository's sparse example, against cuSPARSE."""

import warnings
from functools import partial
from pathlib import Path

import ferrokern as fk
from benches.kernels.case import Case, Data, family
from benches.kernels.science import sparse_product
from benches.kernels.twins import CupySpmv, Eager

EXAMPLE = Path(__file__).parents[2] / "examples" / "spmv.rs"


def spmv(data: Data) -> Case:
    """The matrix is that of a 27-point stencil on a box, whose faces have fewer neighbours."""
    torch, (depth, height, width) = data.torch, data.shape
    n, point = depth * height * width, data.range(27)
    cell = data.range(n)[:, None]
    z = cell // (height * width) + point // 9 - 1
    y = cell // width % height + point // 3 % 3 - 1
    x = cell % width + point % 3 - 1
    is_entry = (z >= 0) & (z < depth) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    arguments, output = sparse_product(data, (z * height + y) * width + x, is_entry)

    *csr, vector, out = arguments
    with warnings.catch_warnings(action="ignore"):  # PyTorch says that CSR tensors are in beta.
        matrix = torch.sparse_csr_tensor(*csr, size=(n, n))
    return Case(
        partial(fk.load(EXAMPLE).spmv, *arguments),
        [Eager(torch.mv, matrix, vector, out=out), CupySpmv(*arguments)],
        [output],
    )


ROWS = family(
    "SpMV {}, 27 points, 8 lanes for each row", spmv, {"block-spmv": ("float64", (128, 128, 128))}
)

"""Multiplies a sparse matrix in CSR form by a vector, with eight lanes for each row."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


class Csr(NamedTuple):
    """What `spmv` uses of a `scipy.sparse.csr_array`, which it takes as well."""

    indptr: np.ndarray  # Row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`.
    indices: np.ndarray  # The column of each entry.
    data: np.ndarray


def spmv(matrix: Csr, x: np.ndarray) -> np.ndarray:
    y = np.empty(len(matrix.indptr) - 1)
    kernels.spmv(matrix.indptr, matrix.indices, matrix.data, x, y)
    return y


def compress(dense: np.ndarray) -> Csr:
    rows, columns = dense.nonzero()
    indptr = np.searchsorted(rows, np.arange(len(dense) + 1))
    return Csr(indptr.astype(np.int32), columns.astype(np.int32), dense[rows, columns])


def main() -> None:
    random = np.random.default_rng(0)
    # The first rows are empty, and the last have about 50 entries.
    is_entry = random.random((1001, 997)) < np.linspace(0, 0.05, 1001)[:, None]
    dense, x = random.standard_normal(is_entry.shape) * is_entry, random.standard_normal(997)

    y = spmv(compress(dense), x)
    np.testing.assert_allclose(y, dense @ x, rtol=0, atol=1e-13)
    print(f"multiplied {is_entry.sum()} entries in {len(y)} rows on {fk.default_device()}")


if __name__ == "__main__":
    main()

"""Importing this makes `fk.Array` one of Dask's chunk types.

Dask's arrays then take an `fk.Array` as an operand, as they take NumPy's.
"""

from ferrokern._extras import require
from ferrokern._native import Array

__all__: list[str] = []

require("dask.array", extra="dask", feature="ferrokern.dask").register_chunk_type(Array)

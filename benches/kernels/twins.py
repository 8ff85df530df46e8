"""The ways to write a peer's version of a kernel. `bind` returns the call that is timed.

Only `bind` imports a peer, so one that is missing costs a row no more than its column.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from ferrokern._bench.work import Call, Shape


class Eager:
    """One function of PyTorch's."""

    peer = "PyTorch"

    def __init__(self, function: Any, *arguments: Any, **options: Any) -> None:
        self.call = partial(function, *arguments, **options)

    def bind(self) -> Call:
        return self.call


class Vendor:
    """A function of PyTorch's that calls one of NVIDIA's libraries, and so needs a GPU."""

    peer = "PyTorch"

    def __init__(self, function: Any, *arguments: Any, **options: Any) -> None:
        self.bind = Eager(function, *arguments, **options).bind


class Deferred:
    """A call to PyTorch that `prepare` must first compile or capture, on a GPU."""

    peer = "PyTorch"

    def __init__(self, prepare: Callable[[], Call]) -> None:
        self.bind = prepare


class Boxes:
    """An argument for Triton: a tensor that TMA moves in boxes of this shape."""

    def __init__(self, tensor: Any, *shape: int) -> None:
        self.tensor, self.shape = tensor, shape

    def describe(self) -> Any:
        from triton.tools.tensor_descriptor import TensorDescriptor

        return TensorDescriptor.from_tensor(self.tensor, list(self.shape))


class Triton:
    """A kernel of triton_kernels.py, with one choice of its constants and its number of warps."""

    peer = "Triton"

    def __init__(self, kernel: str, programs: int, *arguments: Any, **options: Any) -> None:
        self.kernel, self.programs = kernel, programs
        self.arguments, self.options = arguments, options

    def bind(self) -> Call:
        from benches import triton_kernels

        launch = getattr(triton_kernels, self.kernel)[(self.programs,)]
        arguments = (x.describe() if isinstance(x, Boxes) else x for x in self.arguments)
        return partial(launch, *arguments, **self.options)


class Cuda:
    """A kernel in CUDA C++, launched with at least `threads` along x, y and z.

    An int is passed as `int`, a float as `float`, and a tensor as its address.
    """

    peer = "CuPy"

    def __init__(
        self, source: str, kernel: str, threads: Shape, block: Shape, *arguments: Any
    ) -> None:
        self.source, self.kernel, self.block, self.arguments = source, kernel, block, arguments
        self.grid = tuple(map(ceil_div, threads, block))

    def c_arguments(self) -> Sequence[np.generic]:
        scalars = {int: np.int32, float: np.float32}
        return tuple(
            scalars[type(x)](x) if type(x) in scalars else np.uint64(x.data_ptr())
            for x in self.arguments
        )

    def bind(self) -> Call:
        kernel = cuda_module(self.source).get_function(self.kernel)
        return partial(kernel, self.grid, self.block, self.c_arguments())


class CupySpmv:
    """cuSPARSE's product of a CSR matrix and a vector, on the tensors' own memory."""

    peer = "CuPy"

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tensors

    def bind(self) -> Call:
        import cupy
        from cupyx import cusparse
        from cupyx.scipy.sparse import csr_matrix

        starts, columns, values, x, out = map(cupy.from_dlpack, self.tensors)
        matrix = csr_matrix((values, columns, starts), shape=(len(out), len(x)))
        return partial(cusparse.spmv, matrix, x, out)


class InTurn:
    """Two twins that do the work together. It counts as the first one's peer."""

    def __init__(self, first: "Twin", second: "Twin") -> None:
        self.peer: str = first.peer
        self.parts = first, second

    def bind(self) -> Call:
        first, second = (part.bind() for part in self.parts)

        def both() -> None:
            first()
            second()

        return both


Twin: TypeAlias = Eager | Vendor | Deferred | Triton | Cuda | CupySpmv | InTurn


@cache
def cuda_module(source: str) -> Any:
    import cupy

    return cupy.RawModule(code=source)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()

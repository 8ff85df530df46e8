"""GPU arrays and operations, with kernels written in Rust.

>>> import ferrokern as fk
>>> x = fk.asarray([1, 2, 2, 2])
>>> x += 1
>>> x.tolist()
[2, 3, 3, 3]
"""

from ferrokern import _callbacks, _native, _traced_call, testing, tuning
from ferrokern._closures import elementwise, reduction
from ferrokern._kernels import Kernel, Module, load
from ferrokern._native import (
    Array,
    CompileError,
    CudaError,
    Graph,
    KernelPanic,
    MemoryInfo,
    SlowKernelWarning,
    Stream,
    __version__,
    argmax,
    argmin,
    asarray,
    default_device,
    devices,
    empty,
    empty_cache,
    from_dlpack,
    full,
    matmul,
    max,
    mean,
    memory_info,
    min,
    ones,
    sum,
    synchronize,
    zeros,
)
from ferrokern._notebook import load_ipython_extension as load_ipython_extension

# isort: split
# The elementwise functions. .ci/write_exports.py writes these lines from their table.
from ferrokern._native import (
    abs,
    add,
    divide,
    equal,
    exp,
    greater,
    greater_equal,
    isnan,
    less,
    less_equal,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    sqrt,
    square,
    subtract,
    tanh,
)

__all__ = [
    "abs",
    "add",
    "divide",
    "equal",
    "exp",
    "greater",
    "greater_equal",
    "isnan",
    "less",
    "less_equal",
    "log",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "sqrt",
    "square",
    "subtract",
    "tanh",
]
# The generated lines end here.

__all__ += [
    "Array",
    "CompileError",
    "CudaError",
    "Graph",
    "Kernel",
    "KernelPanic",
    "MemoryInfo",
    "Module",
    "SlowKernelWarning",
    "Stream",
    "__version__",
    "argmax",
    "argmin",
    "asarray",
    "default_device",
    "devices",
    "elementwise",
    "empty",
    "empty_cache",
    "from_dlpack",
    "full",
    "load",
    "matmul",
    "max",
    "mean",
    "memory_info",
    "min",
    "ones",
    "reduction",
    "sum",
    "synchronize",
    "testing",
    "tuning",
    "zeros",
]

_native.set_callbacks(_callbacks)
_traced_call.install()

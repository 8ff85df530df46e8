"""Rows for the functions of the Array API standard, against PyTorch's and CuPy's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from benches.kernels.case import EPSILON, SCHEDULE, Data, Output, Tensor
from benches.processes import call_in_new_process
from benches.row import Row
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result, optional_peer
from ferrokern._bench.work import Shape, shape_title
from ferrokern._native import ELEMENTWISE

# It takes the library's module, and then the operands.
Function = Callable[..., Any]

# The names that the peers have in place of the standard's.
IN_NUMPY = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{f"bitwise_{side}_shift": f"{side}_shift" for side in ("left", "right")},
    "bitwise_invert": "invert",
    "pow": "power",
    "round": "rint",
}
IN_PYTORCH = {
    "bitwise_invert": "bitwise_not",
    "conj": "clone",  # Its `conj` of real numbers does nothing.
    "equal": "eq",
    "positive": "clone",
}


@dataclass(frozen=True)
class ArrayRow:
    """Each library has its own copy of the operands, and allocates its own result."""

    id: str
    work: str  # The title, with `{}` in place of the dtype and the shape.
    dtype: str
    shape: Shape
    operands: Callable[[Data], Sequence[Tensor]]
    function: Function
    # How far a result may be from PyTorch's in float64, beyond one rounding, in epsilons of its
    # size. With None it must be PyTorch's in the row's own dtype.
    epsilons: float | None = None
    # What is added to that size, where a result is a sum that cancels.
    floor: float = 0

    @property
    def title(self) -> str:
        return self.work.format(f"{self.dtype} {shape_title(self.shape)}")

    def count_wrong(self, torch: Any, operands: Sequence[Tensor], found: Tensor) -> int:
        if self.epsilons is not None:
            operands = [x.to(torch.promote_types(x.dtype, torch.float64)) for x in operands]
        exact = self.function(torch, *operands)
        if found.shape != exact.shape:
            return int(exact.numel())
        if self.epsilons is None:
            return int(((found != exact) & ~(found.isnan() & exact.isnan())).count_nonzero())
        if exact.is_complex():
            found, exact = torch.view_as_real(found), torch.view_as_real(exact)
        slack = exact.abs().add_(self.floor).mul_(self.epsilons * EPSILON)
        return Output(found, exact, slack).count_wrong(found)

    def measure(self, bench: Bench, result: Result) -> None:
        torch = next((peer.module for peer in bench.peers if isinstance(peer, PyTorch)), None)
        if torch is None:
            result.notes.append("left out: it needs PyTorch")
            return
        operands = self.operands(Data(torch, bench.device, self.dtype, self.shape))
        ours = [fk.asarray(x, device=bench.device, copy=True) for x in operands]
        calls = {OURS: partial(self.function, fk, *ours)}
        wrong = self.count_wrong(torch, operands, torch.from_dlpack(calls[OURS]()))
        result.record_check(f"{wrong} elements are wrong" if wrong else None)
        for peer in bench.peers:
            with optional_peer(peer.name, result.notes):
                calls[peer.name] = partial(self.function, peer.module, *map(peer.asarray, operands))
        replace(bench, schedule=SCHEDULE).time(calls, result, MILLISECONDS)


def by_name(name: str, module: Any, *operands: Any) -> Any:
    if module is not fk:
        name = (IN_PYTORCH if is_pytorch(module) else IN_NUMPY).get(name, name)
    return getattr(module, name)(*operands)


def elementwise_operands(name: str, data: Data) -> list[Tensor]:
    """Values in the function's domain. The bitwise functions take int32."""
    count = 3 if name == "clip" else getattr(getattr(np, name), "nin", 1)
    if name.startswith("bitwise"):
        return [data.integers(32).int() for _ in range(count)]
    low, high = {"asin": (-1, 1), "acos": (-1, 1), "atanh": (-1, 1), "acosh": (1, 9)}.get(
        name, (0.1, 4) if name.startswith(("log", "sqrt", "pow")) else (-4, 4)
    )
    return [data.empty().uniform_(low, high) for _ in range(count)]


def elementwise_row(name: str, length: int) -> ArrayRow:
    inexact = ("sin", "cos", "tan", "exp", "log", "pow", "hypot")
    is_rounded = any(part in name for part in inexact) and not name.startswith(("logical", "is"))
    return ArrayRow(
        f"array-each-{name}",
        f"{name} {{}}",
        "int32" if name.startswith("bitwise") else "float32",
        (length,),
        partial(elementwise_operands, name),
        partial(by_name, name),
        # On a CPU, PyTorch's own float32 root is not correctly rounded.
        epsilons=4 if is_rounded else 0 if name == "sqrt" else None,
    )


def normal(data: Data) -> list[Tensor]:
    return [data.normal()]


def is_pytorch(module: Any) -> bool:
    return bool(module.__name__ == "torch")


def sort(module: Any, x: Any) -> Any:
    return module.sort(x).values if is_pytorch(module) else module.sort(x)


def argsort(module: Any, x: Any) -> Any:
    """PyTorch's sort on a GPU is the same stable one either way, except for very short rows."""
    return module.argsort(x, stable=True) if is_pytorch(module) else module.argsort(x)


def std(module: Any, x: Any) -> Any:
    return module.std(x, correction=0) if is_pytorch(module) else module.std(x)


def cumulative_sum(module: Any, x: Any) -> Any:
    return fk.cumulative_sum(x) if module is fk else module.cumsum(x, 0)


def array_rows(quick: bool) -> list[Row]:
    length, keys, side = (5000, 5000, 40) if quick else (2**28, 2**26, 4096)
    vector = partial(ArrayRow, dtype="float32", shape=(length,))
    rows = [elementwise_row(name, length) for name in sorted([*ELEMENTWISE, "positive"])]
    rows += [
        vector(
            "array-where",
            "where {}",
            operands=lambda data: [data.normal() > 0, data.normal(), data.normal()],
            function=partial(by_name, "where"),
        ),
        vector(
            "array-cumsum",
            "cumulative_sum {}",
            operands=lambda data: [data.empty().uniform_()],
            function=cumulative_sum,
            epsilons=32,
        ),
        vector(
            "array-mask",
            "x[mask] {}, half of them",
            operands=lambda data: [data.normal(), data.normal() > 0],
            function=lambda _, x, mask: x[mask],
        ),
        vector(
            "array-take",
            "take {}, at as many random indices",
            operands=lambda data: [data.normal(), data.integers(length)],
            function=partial(by_name, "take"),
        ),
        vector("array-std", "std {}", operands=normal, function=std, epsilons=4),
    ]
    for function in (sort, argsort):
        name = function.__name__
        rows.append(ArrayRow(f"array-{name}", f"{name} {{}}", "float32", (keys,), normal, function))
        rows.append(
            ArrayRow(
                f"array-{name}-rows", f"{name} {{}}", "float32", (side, side), normal, function
            )
        )
    product = partial(ArrayRow, "array-matmul-c64", "matmul {}", "complex64", (side, side))
    rows.append(
        product(lambda data: normal(data) + normal(data), partial(by_name, "matmul"), 1, floor=side)
    )
    first_calls = ("sort", "argsort", "cumsum", "nonzero", "std", "tan")
    return [*rows, *(FirstArrayCall(f"first-{name}", name, keys // 16) for name in first_calls)]


@dataclass(frozen=True)
class FirstArrayCall:
    """Times a process's first call of NumPy's `function`, in which the driver compiles the PTX."""

    id: str
    function: str
    length: int

    @property
    def title(self) -> str:
        return f"first {self.function} float32 {shape_title((self.length,))}, driver cache off"

    def measure(self, bench: Bench, result: Result) -> None:
        seconds, is_right = call_in_new_process(
            partial(self.run, bench.device), CUDA_CACHE_DISABLE="1"
        )
        result.record_times({OURS: seconds}, MILLISECONDS)
        result.record_check(None if is_right else "the result is not NumPy's")

    def run(self, device: str) -> tuple[float, bool]:
        values = np.random.default_rng(0).permutation(self.length).astype(np.float32)
        function = getattr(np, self.function)
        fk.memory_info(device)  # This creates the context, and loads no kernel.
        start = time.perf_counter()
        found = function(fk.asarray(values, device=device))
        fk.synchronize(device)
        seconds = time.perf_counter() - start
        return seconds, np.allclose(np.asarray(found), function(values.astype(float)), 1e-5, 0)

"""The cost of one small call on PyTorch's tensors, which is what most users pass."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ferrokern as fk
from benches.kernels.twins import Triton
from benches.sweep import Product
from benches.user_kernels import SAXPY, SAXPY_FACTOR, Saxpy, returning
from benches.without_rust import needs_rust
from ferrokern._bench.checks import find_problem
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import MICROSECONDS, OURS, Result, optional_peer
from ferrokern._bench.rows import add
from ferrokern._bench.work import Call, Work

TRITON = Triton.peer


@dataclass(frozen=True)
class TensorCall:
    """`ours` and `theirs` take the operands, and return the call that is timed."""

    id: str
    work: Work
    remark: str
    ours: Callable[..., Call]
    peer: str
    theirs: Callable[..., Call]

    @property
    def title(self) -> str:
        return f"{self.work.title} on tensors ({self.remark})"

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        torch = next((peer for peer in bench.peers if isinstance(peer, PyTorch)), None)
        if torch is None:
            result.notes.append("left out: it needs PyTorch")
            return
        operands = [torch.random(shape, self.work.dtype) for shape in self.work.shapes]
        check = partial(find_problem, self.work, torch, operands)

        ours = self.ours(*(x.clone() for x in operands))
        result.record_check(check(ours()))
        calls = {OURS: ours}
        with optional_peer(self.peer, result.notes):
            theirs = self.theirs(*(x.clone() for x in operands))
            # Our own Triton code could be wrong. PyTorch's functions are not held to our bounds.
            if self.peer == TRITON and (problem := check(theirs())):
                raise RuntimeError(problem)
            calls[self.peer] = theirs
        bench.time(calls, result, MICROSECONDS)


def our_kernel(x: Any, y: Any) -> Call:
    out = x.new_full(x.shape, float("nan"))
    return returning(out, partial(fk.load(source=SAXPY).saxpy, SAXPY_FACTOR, x, y, out))


def triton_kernel(x: Any, y: Any) -> Call:
    from benches.triton_kernels import BLOCK, grid, saxpy

    out, n = x.new_full(x.shape, float("nan")), x.numel()
    return returning(out, partial(saxpy[grid(n)], SAXPY_FACTOR, x, y, out, n, BLOCK))


def our_operator(x: Any, y: Any) -> Call:
    import torch

    from ferrokern.torch import op

    kernel = fk.load(source=SAXPY).saxpy
    saxpy = op("benches::saxpy", kernel, outputs=lambda a, x, y: torch.empty_like(x))
    return partial(saxpy, SAXPY_FACTOR, x, y)


def triton_operator(x: Any, y: Any) -> Call:
    from benches.triton_kernels import saxpy_op

    return partial(saxpy_op, SAXPY_FACTOR, x, y)


def built_in_call(row_id: str, work: Work) -> TensorCall:
    def ours(a: Any, b: Any) -> Call:
        return work.bind(fk, [a, b])

    def theirs(a: Any, b: Any) -> Call:
        return partial(getattr(operator, work.function), a, b)

    return TensorCall(row_id, work, "a new result", ours, PyTorch.name, theirs)


def tensor_rows(quick: bool) -> list[TensorCall]:
    vector, width = (1024,), 64 if quick else 4096
    saxpy = Saxpy(vector)
    products = {m: Product(m, width, width).work("bfloat16") for m in (16, 32)}
    return [
        TensorCall("tensor-kernel", saxpy, "a user's kernel", our_kernel, TRITON, triton_kernel),
        built_in_call("tensor-add", add(vector, vector)),
        TensorCall("tensor-op", saxpy, "as an operator", our_operator, TRITON, triton_operator),
        *(built_in_call(f"tensor-matmul-{m}", work) for m, work in products.items()),
    ]

"""A kernel that is called with no wrapper inside `torch.compile`."""

import dataclasses
import enum
import inspect
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import ferrokern as fk
from support.kernels import KERNELS, refused
from support.operators import tripling

whole = partial(torch.compile, fullgraph=True, backend="aot_eager")


@pytest.fixture(autouse=True)
def _same_start():
    torch.compiler.reset()


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "arguments.rs")


@pytest.fixture(scope="module")
def contract():
    return fk.load(KERNELS / "contract.rs")


def ramp(size, place):
    return torch.arange(float(size), device=place)


def test_one_graph_serves_all_sizes(contract, kernels, place):
    def function(x):
        y, z = torch.empty_like(x), torch.empty_like(x)
        kernels.scale(len(x), x + 1, y, grid=(len(x) + 3) // 4, block=(4, 1))
        contract.affine(y, None, out=z, bias=x)
        contract.shift(z, y, R=4)
        return y + 1

    counter = CompileCounterWithBackend("aot_eager")
    compiled = whole(function, backend=counter, dynamic=True)
    for size in 5, 9, 70:
        x = ramp(size, place)
        assert_close(compiled(x), (size * (x + 1) + x).roll(-4) + 1)
    assert counter.frame_count == 1


def test_inductor_keeps_reads_and_writes_in_order(kernels, place):
    def function(x, state, counts):
        before = state * 1
        kernels.sum_and_difference(x, x * x, state[0], difference=state[1])
        kernels.count(x.to(torch.uint32), counts, grid=1)  # Nothing in the graph reads these.
        # Inductor may remove the copy, and give a kernel one tensor as its input and its output.
        source = x + 1
        kernels.reverse(source, reversed_ := source.clone())
        # It may also lose an offset that depends on a dynamic size.
        kernels.accumulate(x[1:], (rows := x.new_zeros(3, len(x)))[2, :-1])
        return state - before, reversed_, rows

    x, state = ramp(3, place), torch.ones(2, 3, device=place)
    counts = torch.zeros(4, dtype=torch.uint32, device=place)
    change, reversed_, rows = whole(function, backend="inductor", dynamic=True)(x, state, counts)
    assert rows.tolist() == [[0, 0, 0], [0, 0, 0], [1, 2, 0]]
    assert (state.tolist(), counts.tolist()) == ([[0, 2, 6], [0, 0, -2]], [1, 1, 1, 0])
    assert (change.tolist(), reversed_.tolist()) == ((state - 1).tolist(), [3, 2, 1])


@dataclasses.dataclass
class Clip:
    hi: float
    lo: float


class NamedClip(NamedTuple):
    hi: float
    lo: float


class Mode(enum.IntEnum):
    HIGH = 10


def test_every_kind_of_value_arrives(kernels, contract, place):
    types = fk.load(KERNELS / "types.rs")

    def function(x, hi, large):
        out = x.new_zeros(6, len(x))
        types.clamp(x, {"lo": 1, "hi": hi}, out[0])
        types.clamp(x, Clip(hi, -float("inf")), out[1])
        types.clamp(x, NamedClip(hi, 1.0), out[2])
        kernels.transform([[hi, 0, 0], [0, 1, 2]], (1.0, 2.0, len(x)), out[3, :2])
        words = x.new_zeros(6, 16, dtype=torch.uint8)
        kernels.mixed_scalars(1, -(2**100), -3, large, 2**127, 2**40, words)
        flags, mode = torch.empty_like(x, dtype=torch.bool), x.new_empty(1, dtype=torch.float64)
        kernels.toggle(len(x) > 4, x > 1, flags)
        types.mode(Mode.HIGH, mode)
        letter = x.new_empty(1, dtype=torch.uint32)
        contract.spell(letter, LETTER="z")
        return out, words, flags, mode, letter

    arguments = ramp(5, place), 2.5, 2**64 - 1
    assert_close(whole(function, dynamic=True)(*arguments), function(*arguments), rtol=0, atol=0)


def test_however_the_kernel_is_reached(kernels, place):
    class Layer(torch.nn.Module):
        shared = staticmethod(kernels.accumulate)

        def __init__(self):
            super().__init__()
            self.kernel, self.bound = kernels.accumulate, partial(kernels.scale, 2.0)

        def forward(self, x):
            self.bound(x, out := torch.empty_like(x))
            self.shared(x, out)
            self.kernel(x, out)
            return out

    layer, x = Layer(), ramp(3, place)
    compiled = whole(layer)
    assert compiled(x).tolist() == [0, 4, 8]
    layer.kernel = kernels.reverse
    assert compiled(x).tolist() == [2, 1, 0]
    whole(kernels.accumulate)(x + 1, x)
    assert x.tolist() == [1, 3, 5]


class TestAutograd:
    def test_both_passes_of_a_function(self, kernels, place):
        triple = tripling(kernels)
        x = ramp(3, place).requires_grad_()
        loss = whole(lambda x: triple(x).square().sum())(x)
        loss.backward()
        assert (loss.item(), x.grad.tolist()) == (45, [0, 18, 36])

    def test_a_step_of_an_optimiser(self, kernels, place):
        @torch.no_grad()
        def step(weight, change):
            kernels.accumulate(change, weight)

        weight = torch.nn.Parameter(ramp(3, place))
        loss = weight.square().sum()
        whole(step)(weight, torch.ones_like(weight))
        assert weight.tolist() == [1, 2, 3]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    def test_no_gradient_is_dropped(self, kernels, place):
        def function(x):
            kernels.scale(2, x, torch.empty_like(x))

        x = ramp(3, place).requires_grad_()
        with pytest.raises(Unsupported, match="requires gradients"):
            whole(function)(x)
        with refused(TypeError, "scale", "source", "gradients"):
            whole(function, fullgraph=False)(x)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda scale, x, array, host: scale(2, x, array), r"fk\.Array"),
        (lambda scale, x, array, host: scale(2, x, host), "NumPy"),
    ],
)
def test_what_a_graph_cannot_hold_runs_between_two(kernels, call, reason):
    x, host = ramp(3, "cpu"), np.zeros(3, np.float32)
    arguments = kernels.scale, x, fk.from_dlpack(host), host
    with pytest.raises(Unsupported, match=reason):
        whole(call)(*arguments)
    whole(call, fullgraph=False)(*arguments)
    assert host.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("target", "reason"), [(None, "writes no tensor"), (torch.ones(1, device="meta"), "one device")]
)
def test_other_reasons_to_break_the_graph(kernels, target, reason):
    with pytest.raises(Unsupported, match=reason):
        whole(lambda x, target: kernels.copy_raw(x, target, 0, grid=1))(torch.ones(1), target)


def test_strict_export_asks_for_an_operator(kernels):
    class Layer(torch.nn.Module):
        def forward(self, x):
            kernels.scale(2, x, out := torch.empty_like(x))
            return out

    with pytest.raises(Unsupported, match=r"use ferrokern\.torch\.op"):
        torch.export.export(Layer(), (torch.ones(3),), strict=True)


def test_errors_are_those_of_an_eager_call(kernels, place):
    x, compiled = ramp(3, place), whole(lambda *given, **named: kernels.scale(*given, **named))
    with refused(TypeError, "scale", "source", "float64"):
        compiled(2, x.double(), x)
    with refused(TypeError, "scale", "extra"):
        compiled(2, x + 1, x, extra=1)
    with pytest.raises(fk.KernelPanic, match=r"arguments\.rs"):
        compiled(2, x[:1] + 1, x), fk.synchronize(place)


def test_its_operator_passes_opcheck(kernels, place):
    graphs = []
    backend = lambda graph, inputs: graphs.append(graph.graph) or graph  # noqa: E731
    x, out = ramp(3, place), ramp(3, place)
    whole(lambda: kernels.scale(0.5, x, target=out, block=2), backend=backend)()
    (call,) = (node for node in graphs[0].nodes if node.op == "call_function")
    outcomes = torch.library.opcheck(call.target, (list(call.args[0]), x, out))
    assert set(outcomes.values()) == {"SUCCESS"}


def test_the_method_that_is_traced_also_runs(kernels):
    assert inspect.isfunction(fk.Kernel.__call__)
    kernels.scale.__call__(2, [1, 2], target=(out := np.zeros(2, np.float32)), block=1)
    assert out.tolist() == [2, 4]

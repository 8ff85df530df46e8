"""Operators that change their arguments in place."""

import itertools
from functools import partial

import pytest
import torch
from torch import Tensor

import ferrokern as fk
from ferrokern.torch import op
from support.kernels import KERNELS
from support.operators import with_tangent

NAMES = (f"test::in_place_{number}" for number in itertools.count())

RUNNERS = {
    "eager": lambda function: function,
    "inference": torch.inference_mode(),
    "compiled": partial(torch.compile, fullgraph=True, dynamic=True, backend="aot_eager"),
}
every_runner = pytest.mark.parametrize("run", RUNNERS.values(), ids=RUNNERS)


@pytest.fixture(autouse=True)
def _same_start():
    torch.compiler.reset()


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "arguments.rs")


@pytest.fixture(scope="module")
def scale(kernels):
    return op(next(NAMES), kernels.scale, mutates=["target"])


@pytest.fixture(scope="module")
def with_result(kernels):
    """It writes the sum to its third argument, and returns the difference."""
    outputs = lambda left, right, total: torch.empty_like(left)  # noqa: E731
    return op(next(NAMES), kernels.sum_and_difference, outputs=outputs, mutates=["total"])


@pytest.fixture(scope="module")
def optional():
    def count(calls, total: Tensor | None, step=1):
        for each in [calls] if total is None else [calls, total]:
            each.data.add_(step)  # This leaves the version counter to the operator.

    return op(next(NAMES), count, mutates=("calls", "total"))


@every_runner
def test_without_results(scale, place, run):
    def step(x, state):
        before = state + 0
        assert scale(2.0, x, target=state[1:]) is None
        return state - before

    state = torch.ones(4, device=place)
    assert run(step)(torch.arange(3.0, device=place), state).tolist() == [0, -1, 1, 3]
    assert state.tolist() == [1, 0, 2, 4]


@every_runner
def test_with_a_result(with_result, place, run):
    x, total = torch.arange(3.0, device=place), torch.zeros(3, device=place)
    assert run(lambda x, total: with_result(3 * x, x, total))(x, total).tolist() == [0, 2, 4]
    assert total.tolist() == [0, 4, 8]


@every_runner
def test_autograd_notices_and_none_is_skipped(optional, place, run):
    calls, total = torch.zeros(1, device=place), torch.zeros(1, device=place)
    loss = torch.ones(1, device=place, requires_grad=True) * total
    run(lambda calls, total: (optional(calls, None), optional(calls, total, 2)))(calls, total)
    assert (calls.item(), total.item()) == (3, 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_opcheck(scale, with_result, optional, place):
    x, y, z = (torch.randn(5, device=place) for _ in range(3))
    for operator, arguments in (scale, (2.0, x, y)), (with_result, (x, y, z)), (optional, (x, y)):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_a_parameter_is_changed_only_while_nothing_records(scale, place):
    x, weight = torch.ones(2, device=place), torch.nn.Parameter(torch.ones(2, device=place))
    for name, arguments in ("target", (x, weight)), ("source", (weight, x)):
        with pytest.raises(NotImplementedError, match=f"`{name}` requires gradients"):
            scale(5, *arguments)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        with_tangent(lambda source: scale(5, source, x), x.clone())
    with torch.no_grad():
        scale(3, x, weight)
    assert weight.tolist() == [3, 3]


def test_outputs_may_only_check_the_arguments(kernels):
    def check(source, target):
        if source.shape != target.shape:
            raise ValueError("the shapes differ")

    double = op(next(NAMES), partial(kernels.scale, factor=2), outputs=check, mutates=["target"])
    double(torch.ones(2), target := torch.zeros(2))
    assert target.tolist() == [2, 2]
    with pytest.raises(ValueError, match="the shapes differ"):
        double(torch.ones(3), target)


def test_what_it_changes_has_no_default():
    with pytest.raises(TypeError, match="`x` is in `mutates`, so it takes no default"):
        op(next(NAMES), lambda x=None: None, mutates=["x"])


def test_an_input_is_copied_only_if_it_overlaps_what_changes(kernels, place):
    def reverse(source, target):
        addresses.append(source.data_ptr())
        kernels.reverse(source, target)

    operator, addresses = op(next(NAMES), reverse, mutates=["target"]), []
    x = torch.arange(4.0, device=place)
    operator(x[:3], x[1:])
    operator(x[:2], x[2:])
    assert x.tolist() == [0, 2, 2, 0]
    assert [address == x.data_ptr() for address in addresses] == [False, True]


def test_fn_may_return_what_it_changed_but_no_other_array():
    op(next(NAMES), lambda x: fk.negative(x, out=x), mutates=["x"])(x := torch.ones(1))
    assert x.item() == -1
    with pytest.raises(TypeError, match="`fn` returned an array of its own"):
        op(next(NAMES), lambda x: fk.negative(x), mutates=["x"])(x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "give `outputs`, or `mutates`"),
        ({"mutates": "target"}, TypeError, "`mutates` takes a list"),
        ({"mutates": ["out"]}, ValueError, r"has 'out', .* takes \(factor, source, target\)"),
        ({"mutates": ["factor"]}, TypeError, "`factor` .* is not a tensor"),
        ({"mutates": ["source"]}, ValueError, "may write `target`"),
        ({"mutates": ["target"], "backward": print}, ValueError, "allows no `backward`"),
    ],
)
def test_mistakes(kernels, options, error, message):
    with pytest.raises(error, match=message):
        op(next(NAMES), kernels.scale, **options)

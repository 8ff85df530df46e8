"""`ferrokern.torch.op`, on small kernels and on the RMSNorm example."""

import copy
import itertools
import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import ferrokern as fk
from ferrokern.torch import op
from support.kernels import KERNELS
from support.operators import (
    assert_replays,
    every_unsupported_transform,
    random,
    with_gradients,
)

NAMES = (f"test::operator_{number}" for number in itertools.count())

LAYOUTS = {
    "contiguous": lambda x: x,
    "sequence first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "hidden first": lambda x: x.mT.contiguous().mT,
    "stepped": lambda x: x[:, ::2, 1::2],
    "broadcast": lambda x: x[:1].expand(x.shape),
    "no samples": lambda x: x[:0],
    "no positions": lambda x: x[:, :0],
}


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture(scope="module")
def example():
    script = Path(__file__).parents[3] / "examples" / "rms_norm.py"
    return SimpleNamespace(**runpy.run_path(str(script)))


@pytest.fixture(scope="module")
def saxpy():
    return fk.load(KERNELS / "saxpy.rs").saxpy


def norm_inputs(place, dtype=torch.float32, shape=(2, 5, 12)):
    return random(place, *shape, dtype=dtype), random(place, shape[-1], dtype=dtype)


def like_x(x):
    return torch.empty_like(x)


def negate(x, out):
    fk.negative(x, out=out)


class TestRmsNorm:
    @pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
    @pytest.mark.parametrize(
        "dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64], ids=str
    )
    def test_against_float64(self, example, place, dtype, layout):
        x = layout(torch.randn(3, 37, 72, dtype=dtype, device=place))
        example.check(x, torch.randn(2 * x.shape[-1], dtype=dtype, device=place)[::2])

    def test_the_check_can_fail(self, example, monkeypatch):
        monkeypatch.setattr(example.kernels, "backward_weight", lambda *given: given[-1].zero_())
        with pytest.raises(AssertionError, match="not close"):
            example.check(*norm_inputs("cpu"))

    def test_gradcheck(self, example, place):
        assert torch.autograd.gradcheck(example.rms_norm, norm_inputs(place, torch.float64))

    def test_opcheck(self, example, place):
        x, weight = norm_inputs(place)
        outcomes = torch.library.opcheck(example.forward, (x.transpose(0, 1), weight, 1e-6))
        assert set(outcomes.values()) == {"SUCCESS"}
        y, scales = example.forward(x, weight, 1e-6)
        inputs = tuple(each.detach() for each in (y, x, weight, scales))
        assert set(torch.library.opcheck(example.backward, inputs).values()) == {"SUCCESS"}

    def test_compile(self, example, place):
        compiled = torch.compile(example.rms_norm, fullgraph=True, dynamic=True)
        for shape in (2, 5, 12), (3, 40, 7):
            inputs = norm_inputs(place, shape=shape)
            expected = with_gradients(example.rms_norm, *inputs)
            assert_close(with_gradients(compiled, *inputs), expected)

    def test_autocast(self, example, place):
        model = torch.nn.Sequential(torch.nn.Linear(12, 8), example.RMSNorm(8)).to(place)
        with torch.autocast(place, torch.bfloat16):
            result = model(norm_inputs(place)[0])
        result.sum().backward()
        assert (result.dtype, model[1].weight.grad.dtype) == (torch.bfloat16, torch.float32)

    @pytest.mark.gpu
    def test_capture(self, example):
        assert_replays(example.rms_norm, *norm_inputs("cuda", torch.bfloat16, (8, 512, 1024)))

    @every_unsupported_transform
    def test_an_unsupported_transform_raises(self, example, place, transform):
        x, weight = (each.detach() for each in norm_inputs(place))
        with pytest.raises(NotImplementedError, match=r"example::rms_norm: .* not supported"):
            transform(partial(example.rms_norm, weight=weight), x)

    def test_a_second_derivative_raises(self, example, place):
        x, weight = norm_inputs(place)
        (first,) = torch.autograd.grad(example.rms_norm(x, weight).sum(), x, create_graph=True)
        with pytest.raises(NotImplementedError, match="rms_norm_backward has no gradient"):
            first.sum().backward()

    def test_a_bad_tensor_is_named(self, example, place):
        x, weight = norm_inputs(place)
        with pytest.raises(ValueError, match="`weight` is on meta, but `x` is on"):
            example.forward(x, weight.to("meta"), 1e-6)
        with pytest.raises(TypeError, match="`x` is sparse"):
            example.forward(x.to_sparse(), weight, 1e-6)
        with pytest.raises(TypeError, match=r"`x`.*int32"):
            example.forward(x.int(), weight.int(), 1e-6)


class TestParameters:
    def test_a_kernel_says_which_are_numbers(self, saxpy, place):
        operator = op(next(NAMES), saxpy, outputs=lambda a, x, y: torch.empty_like(x))
        x = torch.arange(4.0, device=place)
        assert operator(2, x, y=x).tolist() == [0, 3, 6, 9]

    def test_so_does_one_with_a_chosen_block(self, saxpy, place):
        operator = op(next(NAMES), partial(saxpy, block=3), outputs=lambda a, x, y: x.clone())
        x = torch.arange(4.0, device=place)
        assert operator(2, x, x).tolist() == [0, 3, 6, 9]

    def test_a_parameter_of_fn_with_a_default_is_no_result(self):
        operator = op(next(NAMES), lambda x, out, k=2: fk.add(x, k, out=out), outputs=like_x)
        assert copy.deepcopy([operator])[0](torch.ones(1)).item() == 3

    def test_autocast_is_off_inside(self, place):
        operator = op(next(NAMES), lambda x, out: out.copy_(x @ x), outputs=like_x)
        x = torch.full((1, 1), 257.0, device=place)
        with torch.autocast(place, torch.bfloat16):
            assert operator(x).item() == 257**2

    def test_so_does_a_function_around_it(self, saxpy, place):
        def launch(x, a: float, out):
            saxpy(a, x, x, out)

        operator = op(next(NAMES), launch, outputs=lambda x, a: torch.empty_like(x))
        assert operator(torch.ones(2, device=place), 0.5).tolist() == [1.5, 1.5]

    def test_every_type_and_default_arrives(self):
        def outputs(
            x, bias: Tensor | None, axes: list[int], dtype: torch.dtype, n=3, mode="a", on=True
        ) -> Tensor:
            return x.new_empty(n, dtype=dtype)

        seen = []
        operator = op(next(NAMES), lambda *given: seen.append(given[1:-1]), outputs=outputs)
        assert operator(torch.ones(1), None, [1, 2], torch.int8, on=False).shape == (3,)
        assert seen == [(None, [1, 2], torch.int8, 3, "a", False)]

    def test_fn_says_how_many_results_there_are(self, place):
        def extremes(x, low, high):
            fk.min(x, out=low)
            fk.max(x, out=high)

        operator = op(next(NAMES), extremes, outputs=lambda x: [x.new_empty(()), x.new_empty(())])
        assert [each.item() for each in operator(torch.arange(5, device=place))] == [0, 4]

    def test_it_can_be_defined_again(self):
        name, x = next(NAMES), torch.full((2,), 3.0)
        op(name, negate, outputs=like_x)(x)
        again = op(name, lambda x, out: fk.square(x, out=out), outputs=like_x)
        assert again(x).tolist() == [9, 9]
        with pytest.raises(NotImplementedError, match="not supported"):
            torch.func.jvp(again, (x,), (x,))


class TestMistakes:
    def test_without_backward_a_gradient_raises(self):
        result = op(next(NAMES), negate, outputs=like_x)(torch.ones(2, requires_grad=True))
        with pytest.raises(NotImplementedError, match="has no gradient"):
            result.sum().backward()

    @pytest.mark.parametrize("name", ["plain", "a::b::c", "a::", "ferrokern::add", 3])
    def test_name(self, name):
        with pytest.raises(ValueError, match="`name`"):
            op(name, negate, outputs=like_x)

    @pytest.mark.parametrize(
        ("fn", "outputs", "message"),
        [
            (None, like_x, "`fn` must be a function"),
            (negate, lambda *x: x, "`outputs` must name each"),
            (lambda x: None, like_x, "`fn` must take the 1 argument"),
            (lambda x, y, out: None, lambda x, y=1e999: x, "a finite number"),
            (lambda *all: None, like_x, "annotate `outputs`"),
            (lambda a, b, out: None, lambda b, a: a, r"takes \(b, a\) and `fn` takes \(a, b\)"),
            (lambda x, y, out: None, lambda x, y={}: x, "`y` is <class 'dict'>"),
        ],
    )
    def test_functions(self, fn, outputs, message):
        with pytest.raises(TypeError, match=message):
            op(next(NAMES), fn, outputs=outputs)

    @pytest.mark.parametrize(
        ("outputs", "error", "message"),
        [
            (lambda x: None, TypeError, r"must return 1 tensor\(s\), not \(NoneType\)"),
            (lambda x: (x + 1, x + 2), TypeError, "must return 1 tensor"),
            (lambda x: x.to("meta"), ValueError, "result 0 is on meta, but `x` is on cpu"),
            (lambda x: x, ValueError, "result 0 shares its memory with `x`"),
            (lambda x: x[:], ValueError, "result 0 shares its memory with `x`"),
        ],
    )
    def test_results(self, outputs, error, message):
        x = torch.ones(2)
        with pytest.raises(error, match=message):
            op(next(NAMES), negate, outputs=outputs)(x)
        assert x.tolist() == [1, 1]

    @pytest.mark.parametrize(
        "fn",
        [lambda x, out: -x, lambda x, out: (fk.negative(x),), lambda x, out: -fk.asarray(x)],
        ids=["tensor", "tuple", "fk.Array"],
    )
    def test_fn_returns_its_result_and_fills_nothing(self, place, fn):
        with pytest.raises(TypeError, match="`fn` returned an array of its own"):
            op(next(NAMES), fn, outputs=like_x)(torch.ones(2, device=place))

    @pytest.mark.parametrize("size", [0, 2])
    @pytest.mark.parametrize(
        "fn",
        [
            lambda x, out: fk.negative(x, out=out)[1:],
            lambda x, out: fk.negative(x, out=fk.asarray(out)[::-1]),
            lambda x, out: (scratch := -x, out.copy_(scratch)),
        ],
        ids=["view", "fk.Array", "with scratch"],
    )
    def test_it_may_return_what_it_filled(self, place, fn, size):
        operator = op(next(NAMES), fn, outputs=like_x)
        assert operator(torch.ones(size, device=place)).tolist() == [-1] * size

    def test_a_panic_is_raised(self, saxpy, place):
        operator = op(next(NAMES), saxpy, outputs=lambda a, x, y: x.new_empty(9))
        x = torch.ones(4, device=place)
        with pytest.raises(fk.KernelPanic, match=r"saxpy\.rs:7"):
            fk.synchronize(operator(2.0, x, x).device)


def test_a_kernels_constant_is_chosen_with_partial(place):
    kernel = fk.load(KERNELS / "contract.rs").shift
    shift = op(next(NAMES), partial(kernel, R=4), outputs=lambda x: torch.empty_like(x))
    assert shift(torch.arange(6.0, device=place)).tolist() == [4, 5, 0, 1, 2, 3]


def test_a_kernels_option_is_an_optional_tensor(place):
    kernel = fk.load(KERNELS / "contract.rs").affine
    affine = op(next(NAMES), kernel, outputs=lambda x, scale, bias: torch.empty_like(x))
    x = torch.arange(3.0, device=place)
    assert affine(x, None, x).tolist() == [0, 2, 4]
    assert affine(x, x, None).tolist() == [0, 1, 4]


def test_partial_binds_a_parameter_by_name(saxpy, place):
    x = torch.arange(3.0, device=place)
    twice = op(next(NAMES), partial(saxpy, a=2.0, block=3), outputs=lambda x, y: x.clone())
    assert twice(x, x).tolist() == [0, 3, 6]
    middle = op(next(NAMES), partial(saxpy, x=[1, 1, 1]), outputs=lambda a, y: y.clone())
    assert middle(2, x).tolist() == [2, 3, 4]


def test_partial_binds_a_struct(place):
    kernel = partial(fk.load(KERNELS / "types.rs").clamp, clip={"lo": 1, "hi": 2})
    clamp = torch.compile(op(next(NAMES), kernel, outputs=like_x), backend="aot_eager")
    assert clamp(torch.arange(4.0, device=place)).tolist() == [1, 1, 2, 2]


def test_an_unknown_keyword_of_a_partial_is_named(saxpy):
    with pytest.raises(TypeError, match=r"gives `alpha`, .* only: a, x, y, out, grid"):
        op(next(NAMES), partial(saxpy, alpha=2.0), outputs=like_x)


@pytest.mark.parametrize(
    ("kernel", "schema", "results"),
    [
        ("mode", "SymInt value", {10: 10}),
        ("divide", "SymInt value", {7: 14}),
        ("maybe_mode", "SymInt? value", {2: 2, None: 99}),
        ("maybe_gain", "float? value", {0.5: 0.5, None: -1}),
    ],
)
def test_an_enum_or_an_option_is_a_number(kernel, schema, results):
    fn = getattr(fk.load(KERNELS / "types.rs"), kernel)
    operator = op(next(NAMES), fn, outputs=lambda value: torch.empty(1, dtype=torch.float64))
    assert f"({schema})" in operator._schema
    assert {value: operator(value).item() for value in results} == results


def test_a_scatter_keeps_what_outputs_has_put_in_the_result(place):
    kernel = fk.load(KERNELS / "groups.rs").put
    put = op(next(NAMES), kernel, outputs=lambda indices, values: values.new_full((4,), 9))
    indices = torch.tensor([3, 1], dtype=torch.uint64, device=place)
    assert put(indices, torch.tensor([1.0, 2.0], device=place)).tolist() == [9, 2, 9, 1]

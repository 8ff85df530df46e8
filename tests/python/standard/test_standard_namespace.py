"""The namespace as a whole, and its composed functions against array-api-strict."""

import inspect
import math

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies as draw
from support.compare import full_name
from support.standard import STANDARD, assert_close, assert_equal, few_values, standard_dtypes

strict.set_array_api_strict_flags(api_version="2024.12", enabled_extensions=())

OWN_OR_LATER = ("broadcast_shapes", "isin", "top_k", "Device", "ArrayAPIStrictFlags", "__version__")
PUBLIC = [n for n in strict.__all__ if n not in OWN_OR_LATER and "strict_flags" not in n]


def test_every_name_is_there_with_the_standards_parameters():
    assert len(PUBLIC) > 150
    assert not set(PUBLIC) - set(fk.__all__)
    for name in filter(lambda name: inspect.isfunction(getattr(strict, name)), PUBLIC):
        ours = inspect.signature(getattr(fk, name)).parameters
        for position, it in enumerate(inspect.signature(getattr(strict, name)).parameters.values()):
            if it.kind is it.POSITIONAL_OR_KEYWORD:
                assert list(ours)[position] == it.name, name
            elif it.kind is it.KEYWORD_ONLY:
                assert it.name in ours, name


def test_an_array_has_every_member_of_the_standards():
    members = set(vars(type(strict.ones(1)))) - {"__buffer__", "__release_buffer__", "__dict__"}
    methods = {n for n in members if n.endswith("__") and callable(getattr(strict.ones(1), n))}
    public = methods | {name for name in members if not name.startswith("_")}
    assert not {name for name in public if not hasattr(fk.Array, name)}


def test_inspection(device):
    x, info = fk.ones(1, device=device), fk.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is fk
    with pytest.raises(ValueError, match=r"2024\.12, not '2020\.10'"):
        x.__array_namespace__(api_version="2020.10")
    assert x.device in info.devices()
    assert x.to_device(x.device) is x
    assert x.to_device("cpu").device == "cpu"
    assert info.default_dtypes()["real floating"] == x.dtype == fk.float64
    assert info.capabilities() == strict.__array_namespace_info__().capabilities()
    for kind in (None, "bool", "integral", "numeric", ("signed integer", "complex floating")):
        assert (
            info.dtypes(kind=kind).keys()
            == strict.__array_namespace_info__().dtypes(kind=kind).keys()
        )


@pytest.mark.parametrize("dtype", STANDARD[1:], ids=str)
def test_limits(dtype):
    function = "iinfo" if dtype.kind in "iu" else "finfo"
    theirs = vars(getattr(strict, function)(getattr(strict, dtype.name)))
    for given_as in (dtype, fk.zeros(1, dtype, device="cpu")):
        for field, value in vars(getattr(fk, function)(given_as)).items():
            if field == "dtype":
                assert theirs[field] == getattr(strict, value.name)
            else:
                assert (type(value), value) == (type(theirs[field]), theirs[field])


def last(x):
    return x.shape[-1]


# Each takes the namespace, an array of at least two axes, and one of its axes.
FOR_ANY_DTYPE = {
    "all": lambda xp, x, axis: xp.all(x, axis=axis),
    "any": lambda xp, x, axis: xp.any(x, axis=(0, -1), keepdims=True),
    "astype": lambda xp, x, axis: xp.astype(x, xp.complex128),
    "broadcast_arrays": lambda xp, x, axis: xp.broadcast_arrays(x[None, ...], xp.stack([x, x])),
    "concat": lambda xp, x, axis: xp.concat([x, xp.flip(x)], axis=axis),
    "concat flat": lambda xp, x, axis: xp.concat((x, x.mT), axis=None),
    "count_nonzero": lambda xp, x, axis: xp.count_nonzero(x, axis=axis, keepdims=True),
    "expand_dims": lambda xp, x, axis: xp.squeeze(xp.expand_dims(x, axis=axis), axis=axis),
    "flip": lambda xp, x, axis: xp.flip(x, axis=axis),
    "full_like": lambda xp, x, axis: [xp.full_like(x, True), xp.zeros_like(x), xp.ones_like(x)],
    "moveaxis": lambda xp, x, axis: xp.moveaxis(x, axis, 0),
    "nonzero": lambda xp, x, axis: xp.nonzero(x),
    "permute_dims": lambda xp, x, axis: xp.permute_dims(x, (*range(1, x.ndim), 0)),
    "repeat": lambda xp, x, axis: [xp.repeat(x, 2, axis=axis), xp.repeat(x, 0)],
    "repeat each": lambda xp, x, axis: xp.repeat(
        x, xp.arange(last(x), device=x.device) % 3, axis=-1
    ),
    "reshape": lambda xp, x, axis: xp.reshape(x, (math.prod(x.shape),), copy=True),
    "roll": lambda xp, x, axis: [xp.roll(x, -5), xp.roll(x, (1, 40), axis=(axis, 0))],
    "stack": lambda xp, x, axis: xp.stack([x, x], axis=axis),
    "tile": lambda xp, x, axis: [xp.tile(x, (2, 1)), xp.tile(x, (2, 1, 1, 1, 3))],
    "tril": lambda xp, x, axis: [xp.tril(x, k=axis), xp.triu(x, k=axis)],
    "unique": lambda xp, x, axis: [xp.unique_all(x), xp.unique_counts(x), xp.unique_inverse(x)],
    "unstack": lambda xp, x, axis: xp.unstack(x, axis=axis)[:3],
}
FOR_NUMBERS = {
    "cumulative_prod": lambda xp, x, axis: xp.cumulative_prod(xp.sign(xp.real(x)), axis=axis),
    "cumulative_sum": lambda xp, x, axis: xp.cumulative_sum(x, axis=axis, include_initial=True),
    "diff": lambda xp, x, axis: xp.diff(x, axis=axis, n=2, prepend=x),
    "positive": lambda xp, x, axis: [xp.positive(x), xp.real(x), xp.conj(x)],
    "prod": lambda xp, x, axis: xp.prod(x[..., : min(3, x.shape[-1])], axis=-1, keepdims=True),
    "sum": lambda xp, x, axis: [xp.sum(x, axis=axis), xp.sum(x, axis=axis, dtype=x.dtype)],
    "tensordot": lambda xp, x, axis: xp.tensordot(x, x, axes=x.ndim),
    "vecdot": lambda xp, x, axis: xp.vecdot(x, xp.flip(x), axis=-1),
}
CALLS = FOR_ANY_DTYPE | FOR_NUMBERS


def from_strict(result):
    return (
        [*map(from_strict, result)] if isinstance(result, tuple | list) else np.from_dlpack(result)
    )


@pytest.mark.parametrize("name", CALLS)
@draw.few_examples
@given(data=st.data())
def test_a_function_gives_what_the_strict_one_gives(device, name, data):
    shape = data.draw(draw.shapes(min_rank=2, max_size=300))
    dtype = data.draw(standard_dtypes.filter(lambda it: it != np.bool or name in FOR_ANY_DTYPE))
    values, axis = few_values(shape, dtype, data.draw(draw.seeds)), data.draw(st.integers(-2, 1))
    result = CALLS[name](fk, data.draw(draw.device_layouts)(values, device), axis)
    expected = from_strict(CALLS[name](strict, strict.asarray(values), axis))
    assert_equal(result, expected, signed_zeros=False)


@draw.few_examples
@given(data=st.data())
def test_variance(device, data):
    shape = data.draw(draw.shapes(min_rank=1, empty=False))
    dtype, axis = data.draw(standard_dtypes), data.draw(draw.axes(len(shape)))
    values = few_values(shape, dtype, data.draw(draw.seeds))
    x = data.draw(draw.device_layouts)(values, device)
    exact = np.var(values.astype(np.clongdouble), axis, keepdims=True)
    assert_close(fk.var(x, axis=axis, keepdims=True), exact, np.var(values).dtype, 16)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_large_mean_or_an_outlier_costs_the_variance_no_accuracy(device, dtype, axis):
    values = np.random.default_rng(0).normal(200, 2, (700, 300)) + 1e5 * (dtype != "uint8")
    values[0, 0] = 0
    values = values.astype(dtype)
    result = fk.std(fk.asarray(values, device=device), axis=axis, correction=1)
    exact = values.astype(np.longdouble).std(axis, ddof=1)
    # A mean of 1e5 in float64 is itself rounded to 1e-11.
    assert_close(
        result, exact, result.dtype, 4 if dtype == "float32" else 1e5 if dtype == "float64" else 400
    )


def test_a_variance_without_degrees_of_freedom_is_nan(device):
    x = fk.asarray([1.0, 2.0], device=device)
    assert math.isnan(fk.var(x, correction=2))
    assert math.isnan(fk.std(x[:0]))
    assert float(fk.var(fk.full(999, 0.1, fk.float32, device=device))) == 0


MADE = [
    lambda xp, on: xp.arange(5, **on),
    lambda xp, on: xp.arange(9, -4, -3, dtype=xp.int8, **on),
    lambda xp, on: xp.arange(2**64 - 3, 2**64 - 1, dtype=xp.uint64, **on),
    lambda xp, on: xp.arange(0.5, 3, 0.25, **on),
    lambda xp, on: xp.arange(4, 1, dtype=xp.float32, **on),
    lambda xp, on: xp.linspace(-1, 2, 7, **on),
    lambda xp, on: xp.linspace(1, 2j, 4, endpoint=False, dtype=xp.complex64, **on),
    lambda xp, on: [xp.linspace(3, 9, count, **on) for count in (0, 1)],
    lambda xp, on: [xp.eye(3, 4, k=k, **on) for k in range(-4, 6)],
    lambda xp, on: xp.eye(0, dtype=xp.bool, **on),
    lambda xp, on: xp.full((2,), 1 - 2j, **on),
    lambda xp, on: xp.meshgrid(*(xp.arange(n, **on) for n in (2, 3, 4))),
    lambda xp, on: xp.meshgrid(xp.arange(2, **on), xp.arange(3, **on), indexing="ij"),
]


@pytest.mark.parametrize("make", MADE)
def test_new_arrays(device, make):
    result = make(fk, {"device": device})
    assert_equal(result, from_strict(make(strict, {})))
    assert (result[0] if isinstance(result, list) else result).device == full_name(device)


def test_linspace_spans_more_than_the_largest_float(device):
    assert fk.linspace(-1.7e308, 1.7e308, 3, device=device).tolist() == [-1.7e308, 0, 1.7e308]


def test_results_are_the_kind_that_went_in():
    torch = pytest.importorskip("torch")
    assert_equal(fk.sort([3, 1, 2]), np.array([1, 2, 3]))
    assert type(fk.std(np.ones(3))) is np.float64
    values, counts = fk.unique_counts(torch.tensor([5, 2, 5]))
    assert (type(values), values.tolist(), counts.tolist()) == (torch.Tensor, [2, 5], [1, 2])
    assert type(fk.take(np.arange(3), fk.asarray([1], device="sim"))) is fk.Array


REFUSED = {
    "sort: `x` is float8_e5m2": lambda x: fk.sort(x.astype("float8_e5m2")),
    "max: `x` is complex128": lambda x: fk.max(x * 1j),
    "searchsorted: `x2` is complex128": lambda x: fk.searchsorted(x[0], x * 1j),
    "`side` must be": lambda x: fk.searchsorted(x[0], x, side="up"),
    "`axis` must be given": fk.cumulative_sum,
    "axis 2 is out of bounds": lambda x: fk.sort(x, axis=2),
    "must not be negative": lambda x: fk.repeat(x, [1, -1], axis=0),
    "`step` must not be zero": lambda x: fk.arange(0, 5, 0),
    "`kind` must be": lambda x: fk.isdtype(x.dtype, "floating"),
    "a complex number to float64": lambda x: x.fill(1j),
    "the last axis is not contiguous": lambda x: x.T.view("u1"),
}


@pytest.mark.parametrize(("message", "call"), REFUSED.items())
def test_a_refusal_names_its_cause(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fk.ones((2, 3), device="cpu"))

"""Views of an `fk.Array`, and assignment through them."""

import gc
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import ferrokern as fk
from support import strategies
from support.compare import assert_kind, assert_same
from support.dtypes import random_values
from support.oracle import converted

shapes = strategies.shapes(max_size=500)


def indices(shape):
    return basic_indices(shape, allow_newaxis=True)


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


@strategies.more_examples
@given(st.data(), shapes)
def test_views_of_views_match_numpy(device, data, shape):
    values = numbered(shape)
    x = fk.asarray(values, device=device)
    for _ in range(2):
        index = data.draw(indices(values.shape))
        x, values = x[index].T, np.asarray(values[index]).T
        assert_kind(x, [x], device)
        assert_same(x, values)


@strategies.more_examples
@given(st.data(), shapes, strategies.dtypes, strategies.dtypes, strategies.layouts)
def test_assignment_matches_numpy(device, data, shape, dtype, source_dtype, layout):
    expected = random_values(shape, dtype)
    x = fk.asarray(expected, device=device)
    index = data.draw(indices(shape))
    source_shape = data.draw(strategies.broadcasting_to(np.shape(expected[index])))
    source = data.draw(strategies.values(source_shape, source_dtype))

    x[index] = layout(source, device)

    expected[index] = converted(source, dtype)
    assert_same(x, expected)


@strategies.more_examples
@given(st.data(), shapes)
def test_reshape_is_a_view_where_numpy_makes_one(device, data, shape):
    base = numbered(shape)
    x = fk.asarray(base, device=device)
    index = tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape)
    view, values = x[..., *index], base[..., *index]
    if data.draw(st.booleans()):
        view, values = view.T, values.T
    factors = [f for n in values.shape for f in ([2, n // 2] if n % 2 == 0 else [n])]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(factors)), max_size=3)))
    new_shape = [math.prod(factors[i:j]) for i, j in zip([0, *cuts], [*cuts, None], strict=True)]

    view, values = view.reshape(new_shape), values.reshape(new_shape)

    assert_same(view, values)
    view[...] = values[...] = -1
    assert_same(x, base)


@pytest.mark.parametrize("arguments", [(4, 3), ((4, 3),), ([2, -1, 2],), (-1,), (np.int8(12), 1)])
def test_ways_to_write_a_shape(device, arguments):
    values = numbered((2, 6))
    assert_same(fk.asarray(values, device=device).reshape(*arguments), values.reshape(*arguments))


@pytest.mark.parametrize("shape", [(5,), (5, -1), (-1, -1), (0, -1), (2**62, 4), (1,) * 64 + (12,)])
def test_shapes_that_do_not_fit(device, shape):
    with pytest.raises(ValueError, match=r"shape|dimension|axes|too big"):
        fk.zeros(12, device=device).reshape(shape)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[-(10**30) : 10**30],
        np.s_[:: 10**30],
        np.s_[:: -(2**63)],
        np.s_[10:],
        np.s_[3:1],
        np.s_[-10::-1],
        np.s_[np.int8(-1), np.uint64(1) :],
        np.s_[1:, ::-2, None, ..., 0],
        (),
        (None,) * 61,
    ],
    ids=lambda index: str(index)[:40],
)
def test_unusual_indices(device, index):
    values = numbered((4, 5, 2))
    assert_same(fk.asarray(values, device=device)[index], values[index])


@pytest.mark.parametrize(
    "index",
    [3, -4, (0, 4), 10**30, (0, 0, 0), (..., ...), 1.0, "a", [3], np.array([0.0, 1.0])],
    ids=repr,
)
def test_indices_out_of_range_or_of_another_type(device, index):
    x = fk.zeros((3, 4), device=device)
    with pytest.raises(IndexError):
        x[index]
    with pytest.raises(IndexError):
        x[index] = 1
    assert not x.numpy().any()


def test_other_bad_indices(device):
    x = fk.zeros((3, 4), device=device)
    with pytest.raises(IndexError):
        x[fk.asarray([0.0, 1.0], device=device)]
    with pytest.raises(IndexError, match="64"):
        x[(None,) * 63]
    with pytest.raises(ValueError, match="zero"):
        x[::0]
    with pytest.raises(TypeError, match="slice"):
        x[1.5:]


def test_iteration_gives_views_of_the_rows(device):
    x = fk.asarray(numbered((3, 2)), device=device)
    assert len(x) == 3
    for row in x:
        row *= 10
    assert [row.tolist() for row in x] == [[0, 10], [20, 30], [40, 50]]
    assert list(x[:0]) == []


def test_rows_in_reverse(device):
    x = fk.asarray(numbered((2, 2)), device=device)
    assert [row.tolist() for row in reversed(x)] == [[2, 3], [0, 1]]


def test_an_integer_without_axes_is_an_index(device):
    x = fk.asarray([5, 9, 7], device=device)
    assert x[fk.argmax(x)].item() == x.tolist()[fk.argmax(x)] == 9
    with pytest.raises(IndexError):
        x[fk.mean(x)]


def test_an_array_without_axes_has_no_rows(device):
    x = fk.zeros((), device=device)
    for function in (len, list):
        with pytest.raises(TypeError):
            function(x)


def test_a_view_keeps_its_memory_alive(device):
    view = fk.full(1000, 7, device=device)[500:]
    gc.collect()
    others = [fk.zeros(1000, "int64", device=device) for _ in range(4)]
    assert_same(view, np.full(500, 7))
    assert not others[0].numpy().any()


@pytest.mark.parametrize(
    ("target", "source"),
    [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[::2, :5000], np.s_[:, :], np.s_[:, 77]],
    ids=str,
)
def test_assignment_from_the_same_array(device, target, source):
    expected = numbered((10_000,))
    x = fk.asarray(expected, device=device)
    x[target] = x[source]
    expected[target] = expected[source].copy()
    assert_same(x, expected)


def test_assignment_of_python_values(device):
    x = fk.zeros((3, 2), "int8", device=device)
    x[0], x[1], x[2, 0], x[2, 1] = [1, 2], [[[3.9]]], -4.9, True
    x[:, 0] += 10
    assert x.tolist() == [[11, 2], [13, 3], [6, 1]]


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (300, OverflowError),
        (np.int64(300), OverflowError),
        (np.float32(300), OverflowError),
        ([1, 2, 300], OverflowError),
        (float("inf"), OverflowError),
        (float("nan"), ValueError),
        ([1, 2], ValueError),
        (np.ones((2, 3)), ValueError),
        (1j, TypeError),
        (None, TypeError),
        (np.ma.masked_array([1, 2, 3], [0, 1, 0]), TypeError),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_failed_assignment_writes_nothing(device, value, error):
    x = fk.zeros(3, "int8", device=device)
    with pytest.raises(error):
        x[:] = value
    assert x.tolist() == [0, 0, 0]


def test_elements_cannot_be_deleted(device):
    x = fk.zeros(3, device=device)
    with pytest.raises((ValueError, TypeError)):
        del x[0]


def test_views_of_a_read_only_array_are_read_only():
    values = np.arange(6.0)
    values.flags.writeable = False
    x = fk.from_dlpack(values)
    for view in (x, x[1:], x.T, x.reshape(2, 3), x[None], x[0, ...]):
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 0
        with pytest.raises(ValueError, match="read-only"):
            view += 1
    writable = x.copy()
    writable += 1
    assert_same(writable, np.arange(1.0, 7.0))
    assert_same(values, np.arange(6.0))

"""Indexing with masks and arrays of integers, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies as draw
from support.standard import any_values, assert_equal, standard_dtypes


@st.composite
def indices(draw_from, shape):
    """An index with at least one array in it. Its arrays broadcast together."""
    rng, count = np.random.default_rng(draw_from(draw.seeds)), draw_from(st.integers(0, 5))
    parts, axis, mask_count = [], 0, None
    kinds = st.sampled_from(["array", "array", "column", "integer", "slice", "new", "mask"])
    while axis < len(shape) and (axis == 0 or draw_from(st.integers(0, 3))):
        kind, length = draw_from(kinds), shape[axis]
        if kind == "mask" and not any(isinstance(part, np.ndarray) for part in parts):
            parts.append(rng.random(shape[axis : axis + draw_from(st.integers(1, 2))]) < 0.4)
            count = mask_count = int(parts[-1].sum())
        elif kind in ("array", "column", "mask"):
            size = (2, 1) if kind == "column" else (count if mask_count is None else mask_count,)
            dtype = draw_from(st.sampled_from(["int64", "int32", "int16"]))
            parts.append(rng.integers(-length, length, size).astype(dtype))
        else:
            parts.append(
                {"integer": length // 2, "slice": slice(None, None, -2), "new": None}[kind]
            )
        axis += 0 if kind == "new" else parts[-1].ndim if is_mask(parts[-1]) else 1
    if not any(isinstance(part, np.ndarray) for part in parts):
        parts.append(np.array(draw_from(st.booleans())))
    return (*parts, ...) if draw_from(st.booleans()) else tuple(parts)


def is_mask(part):
    return isinstance(part, np.ndarray) and part.dtype == bool


def moved(index, device):
    return tuple(
        fk.asarray(it, device=device) if isinstance(it, np.ndarray) else it for it in index
    )


@given(data=st.data())
def test_reading_and_writing_give_numpys_values(device, data):
    shape = data.draw(draw.shapes(min_rank=1, max_size=400, empty=False))
    values = any_values(shape, data.draw(standard_dtypes))
    index, layout = data.draw(indices(shape)), data.draw(draw.device_layouts)
    ours = moved(index, device) if data.draw(st.booleans()) else index
    x, buffer = layout.with_buffer(values, device)
    assert_equal(x[ours], values[index])

    new = any_values(data.draw(draw.broadcasting_to(values[index].shape)), values.dtype, seed=7)
    x[ours] = fk.asarray(new, device=device) if data.draw(st.booleans()) else new
    values[index] = new
    assert_equal(buffer, layout.with_buffer(values, device)[1].numpy())


@pytest.mark.parametrize(
    "index",
    [
        [],
        [[0, 1], [1, 0]],
        range(2),
        True,
        (..., [1], 2),
        (0, ..., [1]),
        ([1], None, [2]),
        [True, False],
    ],
    ids=str,
)
def test_indices_as_people_write_them(device, index):
    values = np.arange(24.0).reshape(2, 3, 4)
    x = fk.asarray(values, device=device)
    assert_equal(x[index], values[index])
    x[index] = values[index] = -1
    assert_equal(x, values)


def test_the_last_of_equal_indices_wins(device):
    targets = np.random.default_rng(0).integers(-7, 7, 5000)
    x, expected = fk.zeros(7, fk.complex128, device=device), np.zeros(7, complex)
    x[fk.asarray(targets, device=device)] = expected[targets] = np.arange(5000) * (1 + 2j)
    assert_equal(x, expected)


def test_the_values_may_be_a_view_of_the_target(device):
    x = fk.arange(6, device=device)
    x[[5, 4, 3, 2, 1, 0]] = x
    x[x > 2] += 10
    assert x.tolist() == [15, 14, 13, 2, 1, 0]


def test_a_mask_takes_any_single_value(device):
    x = fk.asarray([[1, 2], [3, 4]], fk.int8, device=device)
    x[x > 3] = 2.9
    x[x[:, 0] == 1] = x[1, 0]
    assert x.tolist() == [[3, 3], [3, 2]]
    with pytest.raises(OverflowError):
        x[x > 0] = 300


@pytest.mark.parametrize("bad", [4, -5, 2**40, -(2**63)])
def test_an_index_out_of_range_is_an_error_by_the_time_the_result_is_read(device, bad):
    x, indices = fk.ones((4, 4), device=device), fk.asarray([0, bad, 1], device=device)
    message = f"index {bad} is out of bounds for an axis of size 4"
    for read in (lambda: x[0][indices], lambda: x[:, indices], lambda: x[[0, 1, 2], indices]):
        with pytest.raises(IndexError, match=message):
            (read() * 2).sum().item()
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 1 with size 4"):
        x[:, [bad]]

    def write():
        x[[0, 1, 2], indices] = fk.asarray([5, 6, 7], device=device)
        fk.synchronize(device)

    with pytest.raises(IndexError, match=message):
        write()
    assert x.tolist() == [[1] * 4] * 4


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0.5], "not an array of float64"),
        (np.ones(3, bool), "mask has length 3 where axis 0 has size 2"),
        (([0], [0], [0]), "too many indices"),
        (([0, 1], [0, 1, 2]), "could not be broadcast"),
        ((..., [0], ...), "single ellipsis"),
    ],
)
def test_a_bad_index_says_why(index, message):
    with pytest.raises(IndexError, match=message):
        fk.ones((2, 3), device="cpu")[index]


def test_take_along_axis(device):
    values = any_values((4, 1, 5), "float32")
    x, indices = fk.asarray(values, device=device), np.array([[[4, 0, -1]], [[1, 1, 2]]] * 2)
    assert_equal(fk.take_along_axis(x, indices), np.take_along_axis(values, indices, -1))
    assert_equal(fk.take(x, indices, axis=2), np.take(values, indices, 2))
    with pytest.raises(IndexError, match="size 0"):
        fk.take(x[:0], [0], axis=0)

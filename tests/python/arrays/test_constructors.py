"""Making arrays, and choosing their device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.compare import assert_same, full_name
from support.dtypes import DTYPES


@strategies.more_examples
@given(st.data(), strategies.shapes(), strategies.dtypes, strategies.layouts)
def test_asarray_keeps_values_from_any_layout(device, data, shape, dtype, layout):
    values = data.draw(strategies.values(shape, dtype))
    x = fk.asarray(layout(values, device), device=device)
    assert x.device == full_name(device)
    assert_same(x, values)


@pytest.mark.parametrize(
    "data",
    [True, 3, 2.5, 2**63, [], [[], []], [1, 2.5], ((1, 2), (3, 4)), range(4), np.float16(2)],
    ids=repr,
)
def test_asarray_reads_python_data_as_numpy_does(device, data):
    assert_same(fk.asarray(data, device=device), np.asarray(data))
    assert_same(fk.asarray(data, "float32", device=device), np.asarray(data, "float32"))


@pytest.mark.parametrize("dtype", [float, int, bool, "f2", "bfloat16", np.uint8, np.dtype("i2")])
def test_ways_to_name_a_dtype(device, dtype):
    expected = np.ones(2, dtype)
    assert_same(fk.ones(2, dtype, device=device), expected)
    assert_same(fk.asarray(np.ones(2), dtype=dtype, device=device), expected)


def test_asarray_checks_that_python_integers_fit(device):
    for data in (300, [1, 300]):
        with pytest.raises(OverflowError, match="300"):
            fk.asarray(data, "int8", device=device)
    assert fk.asarray([2**64 - 1, 1], "uint64", device=device).tolist() == [2**64 - 1, 1]


def test_asarray_copies_numpy_data_into_row_major_order(device):
    values = np.zeros((2, 3), order="F")
    x = fk.asarray(values, device=device)
    values += 1
    assert not x.numpy().any()
    assert x.strides == (24, 8)


def test_a_copy_of_read_only_data_is_writable(device):
    x = fk.asarray(np.broadcast_to(1, (2, 2)), device=device)
    x[0, 0] = 5
    assert x.tolist() == [[5, 1], [1, 1]]


def test_asarray_returns_an_array_as_it_is(device):
    x = fk.zeros(3, device=device)
    assert fk.asarray(x) is x
    assert fk.asarray(x, "float64", device=device, copy=False) is x
    for duplicate in (fk.asarray(x, copy=True), fk.asarray(x, "float32")):
        assert duplicate.device == x.device
        duplicate += 1
    assert x.tolist() == [0, 0, 0]


def test_copy_false_raises_instead_of_copying(device):
    x = fk.zeros(3, device=device)
    elsewhere = "sim" if device == "cpu" else "cpu"
    for data, keywords in [([1], {}), (x, {"dtype": "int8"}), (x, {"device": elsewhere})]:
        with pytest.raises(ValueError, match="copy"):
            fk.asarray(data, copy=False, **{"device": device} | keywords)


@pytest.mark.parametrize("other", ["cpu", "sim"])
def test_asarray_moves_between_devices(device, other):
    values = np.arange(12).reshape(3, 4)
    there = fk.asarray(fk.asarray(values, device=device).T[::-1], device=other)
    back = fk.asarray(there[:, ::2], "float32", device=device)
    assert (there.device, back.device) == (other, full_name(device))
    assert_same(back, values.T[::-1, ::2].astype("float32"))


@pytest.mark.parametrize("dtype", [None, *DTYPES], ids=str)
def test_filled_arrays(device, dtype):
    for shape in ((), 0, 5, (2, 0, 3), [33, 257], np.int8(3), (1,) * 64):
        # `full` goes first, so that the others get memory that is not clean.
        assert_same(fk.full(shape, 7.0, dtype, device=device), np.full(shape, 7.0, dtype))
        assert_same(fk.zeros(shape, dtype, device=device), np.zeros(shape, dtype))
        assert_same(fk.ones(shape, dtype, device=device), np.ones(shape, dtype))
        x, expected = fk.empty(shape, dtype, device=device), np.empty(shape, dtype)
        assert (x.shape, x.dtype, x.device) == (expected.shape, expected.dtype, full_name(device))


@pytest.mark.parametrize(
    "fill_value",
    [True, -3, -0.0, np.nan, np.uint8(3), [1, 2, 3], np.float32([[1], [2]])],
    ids=lambda value: type(value).__name__,
)
def test_full_takes_its_dtype_from_the_value_and_broadcasts_it(device, fill_value):
    assert_same(fk.full((2, 3), fill_value, device=device), np.full((2, 3), fill_value))


def test_full_checks_the_value(device):
    with pytest.raises(OverflowError, match="int8"):
        fk.full(3, 300, "int8", device=device)
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        fk.full(3, [1, 2], device=device)


def test_from_dlpack_views_a_numpy_array():
    values = np.zeros((3, 4), np.int32)
    x = fk.from_dlpack(values[:, ::2])
    x += 1
    assert x.device == "cpu"
    assert values.tolist() == [[1, 0, 1, 0]] * 3


def test_the_default_device_is_the_first_that_is_listed(monkeypatch):
    monkeypatch.delenv("FERROKERN_DEVICE", raising=False)
    assert fk.devices()[-2:] == ["cpu", "sim"]
    assert fk.default_device() == fk.zeros(1).device == fk.devices()[0]


def test_the_environment_sets_the_default_and_arguments_override_it(device, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    assert fk.default_device() == fk.asarray([1]).device == full_name(device)
    for other in ("cpu", "sim"):
        assert (fk.ones(2, device=other) + np.ones(2)).device == other

"""`fk.Array`: attributes, operators, conversions and copies."""

import copy
import operator

import numpy as np
import pytest
from hypothesis import given

import ferrokern as fk
from ferrokern._native import traffic
from support import strategies
from support.compare import assert_kind, assert_same, full_name
from support.dtypes import DTYPES, random_values, small_integers, special_values
from support.layouts import DEVICE, STEPPED
from support.oracle import BINARY, MASKS, UNARY, check_elementwise, converted

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_operator = pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "matmul"])


@pytest.fixture
def copies(device):
    """Counts the uploads and downloads since the last count. `cpu` makes none."""
    last = traffic(device)

    def assert_copies(*, up, down):
        nonlocal last
        before, last = last, traffic(device)
        if device != "cpu":
            assert (last[0] - before[0], last[1] - before[1]) == (up, down)

    return assert_copies


def test_one_copy_each_way(device, copies):
    x = fk.asarray([1, 2, 2, 2], device=device)
    copies(up=1, down=0)
    x += 1
    copies(up=0, down=0)
    assert x.numpy().tolist() == [2, 3, 3, 3]
    copies(up=0, down=1)


def test_work_on_device_arrays_stays_there(device, copies):
    x = fk.ones((8, 8), "float32", device=device)
    y = fk.exp(x.T[::-1] * np.float32(0)).astype("float64") @ x.reshape(4, 16).reshape(8, 8).copy()
    y[0] = fk.max(y, 0)
    total = fk.sum(y)
    copies(up=0, down=0)
    assert total.item() == 512
    copies(up=0, down=1)


@given(strategies.shapes(), strategies.dtypes)
def test_attributes_match_numpy(device, shape, dtype):
    values = random_values(shape, dtype)
    x = fk.asarray(values, device=device)
    names = ["shape", "dtype", "ndim", "size", "itemsize", "nbytes"]
    for name in names + ["strides"] * (values.size > 0):
        assert getattr(x, name) == getattr(values, name)
        assert getattr(x.T, name) == getattr(values.T, name)
    assert isinstance(x.dtype, np.dtype)
    assert x.device == full_name(device)


@given(strategies.shapes(max_size=200), strategies.dtypes, strategies.device_layouts)
def test_ways_to_the_host(device, shape, dtype, layout):
    values = random_values(shape, dtype)
    x = layout(values, device)
    for result in (x.numpy(), np.asarray(x), np.array(x)):
        assert type(result) is np.ndarray
        assert_same(result, values)
        result[...] = 0
    assert x.tolist() == values.tolist()


def test_numpy_cannot_have_a_view(device):
    x = fk.asarray([1, 2], device=device)
    assert_same(np.asarray(x, dtype="float32"), np.float32([1, 2]))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, copy=False)


@each_dtype
def test_one_element_becomes_a_python_number(device, dtype):
    value = np.array(2.5).astype(dtype)
    x = fk.asarray(value, device=device)
    assert (x.item(), type(x.item())) == (value.item(), type(value.item()))
    assert (float(x), int(x), bool(x)) == (float(value), int(value), True)
    assert x[None, None].item() == value.item()
    assert not fk.zeros((), dtype, device=device)


@pytest.mark.parametrize("size", [0, 2])
def test_only_one_element_becomes_a_python_number(device, size):
    x = fk.zeros(size, device=device)
    for convert in (bool, fk.Array.item):
        with pytest.raises(ValueError, match=r"size|element"):
            convert(x)
    for convert in (float, int):
        with pytest.raises(TypeError):
            convert(x)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_comparison_without_axes_is_true_or_false(device, name):
    compare, x = getattr(operator, name), fk.asarray([1, 2, 3], device=device)
    for index, other in enumerate([1, 2, 3]):
        assert bool(compare(x[1], other)) == bool(compare(x[1], x[index])) == compare(2, other)
    with pytest.raises(ValueError, match="size 1"):
        bool(compare(x, x))


@each_operator
def test_operators_and_their_reflections(device, name):
    apply = getattr(operator, name)
    a, b = small_integers((4, 4), "float32", 1) + 3, small_integers((4, 4), "int16", 2) + 3
    x = fk.asarray(a, device=device)
    others = [(fk.asarray(b, device=device), b), (b, b), (b.tolist(), b.tolist())]
    if name != "matmul":
        others += [(number, number) for number in (3, 0.1, np.float64(0.1), np.int8(3))]
    for other, on_host in others:
        for result, expected in [
            (apply(x, other), apply(a, on_host)),
            (apply(other, x), apply(on_host, a)),
        ]:
            assert_kind(result, [x], device)
            assert_same(result, expected)


@each_operator
def test_in_place_operators_write_through_views(device, name):
    apply = getattr(operator, f"i{name}")
    expected, other = small_integers((6, 8), "float32", 1), small_integers((4, 4), "float64") + 3
    x = fk.asarray(expected, device=device)
    view = x[1:5, ::-2]
    assert apply(view, other) is view
    apply(expected[1:5, ::-2], other)
    assert_same(x, expected, signed_zeros=False)


def test_in_place_operators_keep_dtype_and_shape(device):
    x = fk.asarray([[1, 2, 3]], device=device)
    with pytest.raises(TypeError, match="float64"):
        x += 0.5
    with pytest.raises(TypeError, match="float64"):
        x /= 2
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        x *= np.ones((2, 1), int)
    with pytest.raises(ValueError, match=r"\(1, 2\)"):
        x @= np.ones((3, 2), int)
    assert x.tolist() == [[1, 2, 3]]


def test_a_numpy_array_can_be_updated_in_place(device):
    a = original = np.arange(3)
    a += fk.asarray([10, 20, 30], device=device)
    assert a is original
    assert a.tolist() == [10, 21, 32]


def test_unary_operators(device):
    x = fk.asarray([-1, 2], device=device)
    assert ((-x).tolist(), abs(x).tolist()) == ([1, -2], [1, 2])
    positive = +x
    x += 1
    assert positive.tolist() == [-1, 2]


def test_an_unknown_operand_gets_its_turn(device):
    class Other:
        def __radd__(self, _):
            return "reflected"

    assert fk.ones(2, device=device) + Other() == "reflected"


@pytest.mark.parametrize("name", [name for name in BINARY + UNARY if name not in MASKS])
def test_numpy_ufuncs_run_on_the_device(device, name, copies):
    values = np.float32([0.5, 2, 3])
    count = getattr(np, name).nin
    x = fk.asarray(values, device=device)
    result = getattr(np, name)(*[x] * count)
    copies(up=1, down=0)
    assert_kind(result, [x], device)
    check_elementwise(name, result, *[values] * count)


@pytest.mark.filterwarnings("ignore::ferrokern.HostFallbackWarning")
def test_other_numpy_functions_work_on_a_copy(device):
    values = np.float32([3, 1, 2])
    x = fk.asarray(values, device=device)
    for function in (np.cbrt, np.nancumsum, np.median, np.subtract.reduce):
        assert_same(function(x), function(values))
    assert_same(x, values)


def test_a_write_to_a_copy_is_never_lost(device):
    x = fk.zeros(3, device=device)
    with pytest.raises(TypeError):
        np.cbrt(x, out=x)
    with pytest.raises(TypeError):
        np.add.at(x, [0], 1)
    assert np.add(x, 1, out=x) is x
    assert x.tolist() == [1, 1, 1]


@each_dtype
def test_astype_to_every_dtype(device, dtype):
    values = np.concatenate([special_values(dtype), random_values(40, dtype)])
    for layout in (DEVICE, STEPPED):
        x = layout(values, device)
        for target in DTYPES:
            assert_same(x.astype(target), converted(values, target))


def test_floats_out_of_range_are_clamped_and_then_wrap(device):
    x = fk.asarray([-1.9, 1.9, 300.0, np.nan, np.inf, -1e30], device=device)
    assert x.astype("uint8").tolist() == [255, 1, 44, 0, 255, 0]
    assert x.astype("int64").tolist() == [-1, 1, 300, 0, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize(("dtype", "eps"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_float64_is_rounded_only_once(device, dtype, eps):
    # By way of float32 it would become a tie, and then 1.
    just_past_a_tie = 1 + eps / 2 + 2.0**-40
    assert fk.asarray([just_past_a_tie], device=device).astype(dtype).item() == 1 + eps


def test_astype_copies_unless_told_otherwise(device):
    x = fk.zeros(2, "int32", device=device)
    assert x.astype("int32", copy=False) is x
    for other in (x.astype("int32"), x.astype("int64", copy=False)):
        other += 1
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize("duplicate", [fk.Array.copy, copy.copy, copy.deepcopy])
def test_copies_are_independent_and_row_major(device, duplicate, copies):
    values = np.arange(12).reshape(3, 4)
    x = fk.asarray(values, device=device)
    result = duplicate(x.T[::-1])
    x[...] = 0
    copies(up=1, down=0)
    assert_kind(result, [x], device)
    assert_same(result, values.T[::-1])
    assert result.strides == (24, 8)


def test_repr_shows_values_dtype_and_device(device):
    text = repr(fk.asarray([[1, 2], [3, 4]], "int16", device=device))
    for part in ("Array(", "[1, 2]", "[3, 4]", "int16", device):
        assert part in text


def test_repr_of_a_large_array_shows_its_corners(device):
    text = repr(fk.asarray(np.arange(100_000).reshape(100, 1000), device=device))
    assert len(text) < 1000
    for part in ("...", "999]", "99000", "99999"):
        assert part in text


@each_dtype
@pytest.mark.parametrize("shape", [(), (0, 3), (1,) * 64], ids=["0-d", "empty", "64-d"])
def test_repr_of_unusual_shapes(device, shape, dtype):
    assert dtype.name in repr(fk.ones(shape, dtype, device=device))

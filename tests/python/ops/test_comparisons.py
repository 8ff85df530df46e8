"""Comparisons, where their values or their types differ from those of arithmetic."""

import operator

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import INTEGERS, random_values, special_values
from support.layouts import DEVICE, PADDED, STEPPED
from support.oracle import COMPARISONS, MASKS, check_elementwise

each_comparison = pytest.mark.parametrize("name", COMPARISONS)
PYTHONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def exactly(name, a, b):
    """The comparison of Python's integers, which never round."""
    return np.vectorize(PYTHONS[name], otypes=[bool])(np.array(a, object), np.array(b, object))


@each_comparison
def test_int64_and_uint64_are_not_rounded(device, name):
    signed = np.int64([-(2**63), -1, 0, 1, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1])
    unsigned = np.uint64([0, 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1])
    for a, b in ((signed, unsigned), (unsigned, signed)):
        rows, columns = a[:, None], b[None, :]
        expected = exactly(name, rows.tolist(), columns.tolist())
        assert_same(getattr(fk, name)(rows, columns, device=device), expected)
        # A NumPy scalar is passed by value, so these take the other two kernels.
        square = DEVICE(np.resize(b, (40, 40)), device)
        for scalar in a:
            for x in (square, square.T):
                expected = exactly(name, int(scalar), x.tolist())
                assert_same(getattr(fk, name)(scalar, x), expected)


@each_comparison
@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_a_python_integer_need_not_fit(device, name, dtype):
    values = special_values(dtype)
    x, low, high = DEVICE(values, device), int(values.min()), int(values.max())
    for number in (low - 1, low, high, high + 1, 2**64, -(2**64), 2**200, -(2**200)):
        assert_same(getattr(fk, name)(x, number), exactly(name, values.tolist(), number))
        assert_same(getattr(fk, name)(number, x), exactly(name, number, values.tolist()))


@each_comparison
def test_two_python_integers_of_any_size(device, name):
    numbers = [True, -1, 2**63, 2**70, 2**70 + 1, -(2**70)]
    for a in [*numbers, 2**200, -(2**200)]:
        for b in [*numbers, 2**201]:
            assert getattr(fk, name)(a, b, device=device) == PYTHONS[name](a, b), (a, b)


def test_two_integers_beyond_128_bits_are_refused_if_they_round_alike(device):
    with pytest.raises(OverflowError, match="out of bounds"):
        fk.equal(2**200, 2**200 + 1, device=device)


def test_an_integer_that_does_not_fit_spares_no_check_of_the_array():
    x = fk.zeros(3, "int8", device="sim")
    with pytest.raises(ValueError, match="shape"):
        fk.less(x, 1000, out=fk.zeros(2, bool, device="sim"))
    with pytest.raises(ValueError, match="`a`"):
        fk.less(x, 1000, device="cpu")


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_lengths_around_a_vector_and_a_block(device, dtype):
    specials = special_values(np.dtype(dtype))
    edges = [bytes_ // np.dtype(dtype).itemsize for bytes_ in (16, 4096, 8192, 3 * 8192)]
    for length in (edge + offset for edge in edges for offset in (-1, 0, 1)):
        a, b = (random_values(length, dtype, seed, specials) for seed in (1, 2))
        for name, values in (("less", [a, b]), ("isnan", [a])):
            out, buffer = PADDED.with_buffer(np.zeros(length, bool), device)
            getattr(fk, name)(*(DEVICE(each, device) for each in values), out=out)
            assert_same(buffer, PADDED.with_buffer(getattr(np, name)(*values), device)[1])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_transposed_operands(device, dtype):
    specials = special_values(np.dtype(dtype))
    a, b = random_values((70, 131), dtype, 1, specials), random_values((131, 70), dtype, 2)
    x, y = DEVICE(a, device), DEVICE(b, device)
    check_elementwise("greater_equal", fk.greater_equal(x.T, y), a.T, b)
    check_elementwise("isnan", fk.isnan(x.T), a.T)


@pytest.mark.parametrize("layout", [DEVICE, STEPPED], ids=["contiguous", "stepped"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float64"])
def test_out_may_have_any_dtype(device, layout, dtype):
    a = random_values(3000, "float32")
    out = layout(np.ones(3000, dtype), device)
    assert fk.less(DEVICE(a, device), 0.5, out=out) is out
    assert_same(out, (a < 0.5).astype(dtype))


def test_out_may_overlap_a_wider_operand(device):
    a = random_values(3000, "float32")
    expected = a < 0.5
    assert_same(fk.less(a, 0.5, out=a.view(bool)[:3000], device=device), expected)


@pytest.mark.parametrize("name", MASKS)
def test_numpy_ufuncs_stay_on_the_device(device, name):
    ufunc, values = getattr(np, name), np.float32([0.5, np.nan, 3])
    result = ufunc(*[DEVICE(values, device)] * ufunc.nin)
    assert type(result) is fk.Array
    assert_same(result, ufunc(*[values] * ufunc.nin))

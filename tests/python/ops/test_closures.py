"""`fk.elementwise` and `fk.reduction` against NumPy.

Each closure is compiled for each dtype, so a few serve for everything. The values are small whole
numbers, which make every result exact.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.closures import checked_sum, digits, divide, fused, least_negated, norm2
from support.compare import assert_kind, assert_same
from support.dtypes import BFLOAT16, random_values, small_integers, special_values
from support.layouts import DEVICE, LAYOUTS


@np.errstate(all="ignore")
def assert_fused(actual, a, b, c):
    __tracebackhide__ = True
    assert_same(actual, np.maximum(a * b + c, 0), signed_zeros=False)


@given(data=st.data(), shape=strategies.shapes())
def test_elementwise_broadcasts_any_layouts(device, data, shape):
    shapes = [data.draw(strategies.broadcasting_to(shape)) for _ in range(3)]
    values = [data.draw(strategies.values(shape, np.dtype(np.float32))) for shape in shapes]
    operands = [data.draw(strategies.layouts)(x, device) for x in values]
    result = fused(*operands, device=device)
    assert_kind(result, operands, device)
    assert_fused(result, *values)


def test_elementwise_over_many_blocks(device):
    a, b, c = (random_values(100_003, np.float32, seed) for seed in range(3))
    assert_fused(fused(*(DEVICE(x, device) for x in (a, b, c))), a, b, c)


@pytest.mark.parametrize("position", range(3))
def test_python_scalars_take_the_arrays_dtype(position, device):
    operands = [2, -0.5]
    operands.insert(position, small_integers(50, np.float32))
    assert_fused(fused(*operands, device=device), *operands)


def test_the_result_has_the_common_dtype(device):
    a, b, c = (small_integers(50, dtype) for dtype in (np.int8, np.float32, np.float64))
    assert_fused(fused(a, b, c, device=device), a, b, c)
    assert_fused(fused(a, b, b, device=device), a, b, b)


def test_lists_and_scalars_count_as_numpy(device):
    assert_same(fused([1.0, -4.0], 2, 3, device=device), np.array([5.0, 0.0]))
    assert_same(fused(1.0, 2.0, 3.0, device=device), np.float64(5))


def test_bfloat16_is_computed_as_float32_and_rounded_once(device):
    operands = [random_values(1000, BFLOAT16, seed) for seed in range(3)]
    a, b, c = (x.astype(np.float32) for x in operands)
    expected = np.maximum(a * b + c, 0).astype(BFLOAT16)
    assert_same(fused(*operands, device=device), expected, signed_zeros=False)


def test_integers_wrap(device):
    a, b = (random_values(1000, np.int8, seed, special_values(np.int8)) for seed in range(2))
    multiply_add = fk.elementwise("|a, b| a * b + 1")
    assert_same(multiply_add(a, b, device=device), a * b + 1)
    with pytest.raises(OverflowError):
        multiply_add(a, 300, device=device)


def test_a_bool_is_any_byte_but_zero(device):
    a, b = np.uint8([0, 0, 2, 255, 1]).view(bool), np.uint8([0, 4, 0, 1, 2]).view(bool)
    result = fk.elementwise("|a, b| a != b")(a, b, device=device)
    assert result.view(np.uint8).tolist() == [0, 1, 1, 0, 0]


def test_eight_operands_keep_their_order(device):
    operands = [np.full(33, digit, np.int32) for digit in range(1, 9)]
    assert_same(digits(*operands, device=device), np.full(33, 12345678, np.int32))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_elementwise_into_out(layout, device):
    a, b = small_integers((5, 7), np.float32), small_integers(7, np.float32, seed=1)
    out = layout(np.full((5, 7), np.nan, np.float32), device)
    assert fused(a, b, 1, out=out, device=device) is out
    assert_fused(out, a, b, 1)


def test_out_may_overlap_an_operand(device):
    values = small_integers(5000, np.float32)
    x = fk.asarray(values, device=device, copy=True)
    fused(x, x[::-1], x, out=x)
    assert_fused(x, values, values[::-1], values)


@pytest.mark.parametrize("shape", [(0,), (3, 0)])
def test_elementwise_over_nothing(shape, device):
    x = np.empty(shape, np.float32)
    assert_same(fused(x, x, 1, device=device), x)


def test_bad_elementwise_calls(device):
    x = np.ones(3, np.float32)
    with pytest.raises(ValueError, match="broadcast"):
        fused(x, x[:2], x, device=device)
    with pytest.raises(ValueError, match="shape"):
        fused(x, x, x, out=np.empty(2, np.float32), device=device)
    with pytest.raises(ValueError, match="read-only"):
        fused(x, x, x, out=np.broadcast_to(x, 3), device=device)
    with pytest.raises(TypeError):
        fused(x, x, "x", device=device)
    with pytest.raises(TypeError, match="masked"):
        fused(x, x, np.ma.masked_array(x), device=device)


@pytest.mark.parametrize("count", [0, 2, 9])
def test_a_wrong_number_of_operands(count):
    with pytest.raises(TypeError, match="operand"):
        fused(*[np.float32([1])] * count, device="cpu")


def test_a_closure_that_does_not_suit_the_dtype_shows_rustcs_words():
    with pytest.raises(fk.CompileError, match=r"(?s)i16.*\(a \* b \+ c\)\.maximum") as caught:
        fused(np.int16([1]), 1, 1, device="cpu")
    assert "warning" not in str(caught.value)
    assert fused(np.float32([1]), 1, 1, device="cpu").tolist() == [2]


@pytest.mark.parametrize("closure", [lambda x: x, None, b"|x| x"])
def test_a_closure_is_a_string(closure):
    with pytest.raises(TypeError, match="str"):
        fk.elementwise(closure)
    with pytest.raises(TypeError, match="str"):
        fk.reduction(combine=closure, identity=0)


def assert_panic(caught, message):
    __tracebackhide__ = True
    assert message in caught.value.message


def test_a_panic_in_an_elementwise_closure(device):
    out = np.int32([-1, -1])
    with pytest.raises(fk.KernelPanic) as caught:
        divide(np.int32([6, 6]), np.int32([3, 0]), out=out, device=device)
    assert_panic(caught, "divide by zero")
    assert divide(np.int32([6, 6]), 2, device=device).tolist() == [3, 3]


@given(data=st.data(), shape=strategies.shapes(), keepdims=st.booleans())
def test_a_reduction_over_any_axes_of_any_layout(device, data, shape, keepdims):
    values = small_integers(shape, np.float64, data.draw(strategies.seeds))
    x, axis = data.draw(strategies.layouts)(values, device), data.draw(strategies.axes(len(shape)))
    result = norm2(x, axis, keepdims=keepdims, device=device)
    assert_kind(result, [x], device)
    assert_same(result, np.sum(values * values, axis, keepdims=keepdims))


@pytest.mark.parametrize(
    ("shape", "axis"), [((300_001,), None), ((2, 100_001), 1), ((100_001, 3), 0), ((20_001, 3), 1)]
)
def test_partial_results_are_not_mapped_again(shape, axis, device):
    x = small_integers(shape, np.float64)
    assert_same(norm2(DEVICE(x, device), axis), np.sum(x * x, axis))


def test_a_reduction_gives_the_same_bits_each_time(device):
    x = DEVICE(random_values(100_003, np.float64), device)
    assert len({norm2(x).item() for _ in range(3)}) == 1


def test_bfloat16_is_accumulated_as_float32(device):
    result = norm2(np.ones((4096, 2), BFLOAT16), 0, device=device)
    assert_same(result, np.full(2, 4096, BFLOAT16))


@pytest.mark.parametrize("x", [np.full((3, 300), 100, np.int8), np.tri(3, 300, dtype=bool)])
def test_elements_are_converted_before_they_are_mapped(x, device):
    wide = fk.reduction(map="|x| x * x", combine="|a, b| a + b", identity=0, dtype=np.int64)
    assert_same(wide(x, 1, device=device), np.sum(x.astype(np.int64) ** 2, 1))


def test_a_product_wraps_and_keeps_its_dtype(device):
    x = random_values((40, 50), np.uint8) | 1
    product = fk.reduction(combine="|a, b| a * b", identity=1)
    assert_same(product(x, 0, device=device), np.prod(x, 0, np.uint8))


def test_the_identity_is_not_mapped_and_is_the_result_over_nothing(device):
    x = np.float32([[1, 3, 2], [1, np.nan, 2]])
    assert_same(least_negated(x, 1, device=device), np.float32([-3, np.nan]))
    assert_same(least_negated(x[:0], 0, device=device), np.full(3, np.inf, np.float32))
    assert_same(least_negated(x[:0], 1, device=device), np.empty(0, np.float32))


def test_a_reduction_of_bools(device):
    every = fk.reduction(combine="|a, b| a && b", identity=True)
    x = np.tri(70, dtype=bool)
    assert_same(every(x, 0, device=device), x.all(0))


@pytest.mark.parametrize("layout", ["host", "host-stepped", "device", "device-stepped"])
def test_a_reduction_into_out(layout, device):
    x, out = small_integers((5, 7), np.float64), LAYOUTS[layout](np.full(5, np.nan), device)
    assert norm2(x, 1, out=out, device=device) is out
    assert_same(out, np.sum(x * x, 1))


def test_bad_reduction_calls(device):
    x = np.ones((2, 3))
    with pytest.raises(ValueError, match="axis"):
        norm2(x, 2, device=device)
    with pytest.raises(ValueError, match="axis"):
        norm2(x, (0, -2), device=device)
    with pytest.raises(ValueError, match="shape"):
        norm2(x, 0, out=np.empty(2), device=device)


@pytest.mark.parametrize(
    ("identity", "error"), [("0", TypeError), (0.5, TypeError), (-1, OverflowError)]
)
def test_an_identity_must_fit_the_dtype(identity, error):
    with pytest.raises(error):
        fk.reduction(combine="|a, b| a * b", identity=identity)(np.uint8([1]), device="cpu")


def test_a_panic_in_a_reduction(device):
    x = np.ones(5000, np.int32)
    x[1234] = -1
    with pytest.raises(fk.KernelPanic) as caught:
        checked_sum(x, device=device)
    assert_panic(caught, "negative")
    assert checked_sum(x[:1234], device=device) == 1234

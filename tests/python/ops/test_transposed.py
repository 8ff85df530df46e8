"""Elementwise operations in which an input's fastest axis is not the output's."""

import itertools

import numpy as np
import pytest

import ferrokern as fk
from support.closures import digits, divide, fused
from support.compare import assert_same
from support.devices import on_gpu_kernels
from support.dtypes import DTYPES, random_values, special_values
from support.layouts import DEVICE, PADDED, SHIFTED, STEPPED, TRANSPOSED, Layout
from support.oracle import check_elementwise

pytestmark = on_gpu_kernels

each_size = pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])

CROSSED = [
    TRANSPOSED,
    Layout(on_device=True, transposed=True, margin=1),
    Layout(on_device=True, transposed=True, steps=(-1, 2)),
    Layout(on_device=True, transposed=True, steps=(3, -1)),
]


@each_size
def test_ragged_edges(device, dtype):
    for shape in (15, 70), (16, 16), (17, 31), (32, 33), (63, 64), (64, 128), (65, 129), (200, 17):
        a, b = random_values(shape, dtype, 1), random_values(shape, dtype, 2)
        out, buffer = SHIFTED.with_buffer(np.zeros_like(a), device)
        fk.subtract(DEVICE(a, device), TRANSPOSED(b, device), out=out)
        assert_same(buffer, SHIFTED.with_buffer(a - b, device)[1])
        fk.negative(TRANSPOSED(a, device), out=out)
        assert_same(buffer, SHIFTED.with_buffer(-a, device)[1])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a, b = (random_values((70, 67), dtype, seed, special_values(dtype)) for seed in (1, 2))
    x, y = TRANSPOSED(a, device), TRANSPOSED(b, device)
    assert_same(x.copy(), a)
    for name in ("multiply", "maximum", "divide"):
        check_elementwise(name, getattr(fk, name)(x, y), a, b)


def test_steps_and_reversals(device):
    a, b = random_values((2, 70, 37), "int16")
    for crossed, plain in itertools.product(CROSSED, [PADDED, STEPPED]):
        for a_layout, out_layout in (crossed, plain), (plain, crossed):
            out, buffer = out_layout.with_buffer(np.zeros_like(a), device)
            fk.subtract(a_layout(a, device), crossed(b, device), out=out)
            assert_same(buffer, out_layout.with_buffer(a - b, device)[1])


@pytest.mark.parametrize("shape", [(), (67,), (70, 1), (3, 1, 1), (2, 70, 67)], ids=str)
def test_the_other_operand_is_broadcast(device, shape):
    a, b = random_values((70, 67), "float32", 1), random_values(shape, "float32", 2)
    for other in (b, DEVICE(b, device)):
        assert_same(fk.subtract(other, TRANSPOSED(a, device)), b - a)


@pytest.mark.parametrize("shape", [(17, 18, 35), (2, 17, 3, 33)], ids=str)
def test_every_order_of_more_axes(device, shape):
    a, b = random_values(shape, "int32", 1), random_values(shape, "int32", 2)
    for order in itertools.permutations(range(len(shape))):
        # A dense NumPy array keeps its strides on the device.
        x = a.transpose(order).copy().transpose(np.argsort(order))
        assert_same(fk.subtract(x, TRANSPOSED(b, device)), a - b)


@each_size
def test_in_place(device, dtype):
    a, b = random_values((131, 131), dtype, 1), random_values((131, 131), dtype, 2)
    x = DEVICE(a, device)
    x -= TRANSPOSED(b, device)
    assert_same(x, a - b)
    x -= x.T
    assert_same(x, (a - b) - (a - b).T)


def test_an_input_of_another_dtype(device):
    a, b = random_values((70, 67), "int16"), random_values((70, 67), "float32")
    assert_same(TRANSPOSED(a, device) - DEVICE(b, device), a - b)
    assert_same(DEVICE(a, device) - TRANSPOSED(b, device), a - b)


def test_any_byte_but_zero_is_true(device):
    a, b = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 128]), (2, 40, 40))
    result = fk.multiply(a.view(bool), b.view(bool).T, device=device)
    assert_same(result.view(np.uint8), ((a != 0) & (b != 0).T).view(np.uint8))


def test_a_closure_with_each_operand_crossed_or_not(device):
    values = random_values((3, 70, 37), "float32")
    expected = np.maximum(values[0] * values[1] + values[2], 0)
    for layouts in itertools.product([DEVICE, TRANSPOSED], repeat=3):
        operands = [layout(x, device) for layout, x in zip(layouts, values, strict=True)]
        assert_same(fused(*operands), expected, signed_zeros=False)


# The squares of eight int64 operands would not fit in shared memory.
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_eight_operands_keep_their_order(device, dtype):
    values = [*np.random.default_rng(0).integers(0, 10, (7, 70, 37), dtype), 9]
    layouts = [DEVICE, *CROSSED, STEPPED, TRANSPOSED]
    operands = [layout(x, device) for layout, x in zip(layouts, values, strict=False)]
    expected = sum(x * 10**place for place, x in enumerate(values[::-1]))
    assert_same(digits(*operands, 9), expected)


def test_a_closure_never_sees_the_padding_of_a_square(device):
    a = np.arange(1, 70 * 37 + 1, dtype=np.int32).reshape(70, 37)
    assert_same(divide(5000, TRANSPOSED(a, device)), 5000 // a)
    a[-1, -1] = 0
    with pytest.raises(fk.KernelPanic):
        divide(5000, TRANSPOSED(a, device)).numpy()

"""`out=`: any layout, any allowed dtype, and any overlap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.compare import assert_same, to_host
from support.dtypes import DTYPES, is_float, random_values, small_integers
from support.layouts import DEVICE, HOST, LAYOUTS
from support.oracle import REDUCTIONS, check_reduction

each_side = pytest.mark.parametrize("place", [HOST, DEVICE], ids=["host", "device"])

# Each takes NumPy or ferrokern, and a 24 x 24 matrix.
CALLS = {
    "add": lambda lib, x, **keywords: lib.add(x, x[0], **keywords),
    "negative": lambda lib, x, **keywords: lib.negative(x, **keywords),
    "sum": lambda lib, x, **keywords: lib.sum(x, 0, **keywords),
    "max": lambda lib, x, **keywords: lib.max(x, 1, keepdims=True, **keywords),
    "argmin": lambda lib, x, **keywords: lib.argmin(x, **keywords),
    "matmul": lambda lib, x, **keywords: lib.matmul(x, x.T, **keywords),
    "matvec": lambda lib, x, **keywords: lib.matmul(x, x[0], **keywords),
}


def assert_fills(call, expected, layout, device):
    """`call(out)` returns `out`, with `expected` in it and nothing written around it."""
    out, buffer = layout.with_buffer(np.full_like(expected, 77), device)
    assert call(out) is out
    wanted = layout.with_buffer(expected, device)[1]
    assert_same(buffer, wanted, signed_zeros=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CALLS)
def test_out_in_any_layout(device, name, layout):
    values = small_integers((24, 24), "int32")
    expected = np.asarray(CALLS[name](np, values))
    for x in (values, fk.asarray(values, device=device)):
        for dtype in (expected.dtype, np.float64):
            assert_fills(
                lambda out, x=x: CALLS[name](fk, x, out=out, device=device),
                expected.astype(dtype),
                LAYOUTS[layout],
                device,
            )


@given(st.data(), strategies.shapes(), strategies.dtypes, strategies.layouts)
def test_inputs_broadcast_to_out(device, data, shape, dtype, layout):
    a, b = (
        data.draw(strategies.values(data.draw(strategies.broadcasting_to(shape)), dtype))
        for _ in range(2)
    )
    x = data.draw(strategies.layouts)(a, device)
    with np.errstate(all="ignore"):
        expected = np.multiply(a, b, out=np.empty(shape, dtype))
    assert_fills(lambda out: fk.multiply(x, b, out=out, device=device), expected, layout, device)


@each_side
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_out_takes_the_dtypes_that_same_kind_allows(device, dtype, place):
    x = np.array([0, 1, 100]).astype(dtype)
    for target in DTYPES:
        out = place(np.ones(3, target), device)
        if is_float(target) or np.can_cast(dtype, target, "same_kind"):
            assert_same(fk.add(x, x, out=out, device=device), (x + x).astype(target))
        else:
            with pytest.raises(TypeError, match=rf"{dtype}.*`out`.*{target}"):
                fk.add(x, x, out=out, device=device)
            assert_same(out, np.ones(3, target))


def test_the_dtype_of_out_does_not_change_the_arithmetic(device):
    x = np.int8([100])
    assert fk.add(x, x, out=np.empty(1, np.int64), device=device).tolist() == [-56]


def test_a_device_out_chooses_the_device(device):
    out = fk.empty(3, "int64", device=device)
    assert fk.add(np.arange(3), 1, out=out) is out
    assert out.tolist() == [1, 2, 3]


OVERLAPS = {
    "the same": lambda x: (x, x, x),
    "shifted forward": lambda x: (x[:-1], x[:-1], x[1:]),
    "shifted back": lambda x: (x[:, 1:], x[:, :-1], x[:, :-1]),
    "reversed": lambda x: (x, x[::-1, ::-1], x),
    "transposed": lambda x: (x.T, x, x),
    "a broadcast row": lambda x: (x, x[0], x),
    "one element": lambda x: (x, x[:1, :1], x),
    "interleaved": lambda x: (x[:, ::2], x[:, 1::2], x[:, 1::2]),
    "spread out": lambda x: (x[:50], x[:50], x[::2]),
}


@each_side
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_out_may_overlap_the_inputs(device, overlap, place):
    expected = random_values((100, 100), "int32")
    x = place(expected, device)
    a, b, out = OVERLAPS[overlap](x)
    fk.add(a, b, out=out, device=device)
    a, b, out = OVERLAPS[overlap](expected)
    out[...] = a + b
    assert_same(x, expected)


def test_out_may_be_the_same_memory_as_a_wider_dtype(device):
    wide = np.zeros(5000, np.int64)
    narrow = wide.view(np.int8)[:5000]
    narrow[:] = random_values(5000, "int8")
    expected = narrow + np.int64(1)
    assert_same(fk.add(narrow, np.int64(1), out=wide, device=device), expected)


def test_out_may_be_the_same_memory_in_the_other_byte_order(device):
    x = np.arange(100, dtype="<i4")
    assert_same(fk.add(x, 1, out=x.view(">i4"), device=device), np.arange(1, 101, dtype="i4"))


@each_side
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_may_write_into_its_input(device, name, place):
    values = random_values((70, 70), "float64" if name == "mean" else "int64")
    for axis in (0, 1):
        x = place(values, device)
        getattr(fk, name)(x, axis, out=x[-1], device=device)
        check_reduction(name, x[-1], values, axis)
        assert_same(x[:-1], values[:-1])


@each_side
@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_matmul_may_write_into_its_operands(device, dtype, place):
    size = 2048 if device == "cuda" else 136
    values = small_integers((size, size), np.float32)
    m = place(values.astype(dtype), device)
    fk.matmul(m, m, out=m, device=device)
    assert_same(m, (values @ values).astype(dtype), signed_zeros=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_copies_into_out(device, layout):
    values = random_values((5, 7), "float32")
    x = fk.asarray(values.T, device=device).T
    if LAYOUTS[layout].on_device:
        out = LAYOUTS[layout](np.zeros_like(values), device)
        with pytest.raises(TypeError, match="out"):
            x.numpy(out=out)
        assert not to_host(out).any()
    else:
        assert_fills(lambda out: x.numpy(out=out), values, LAYOUTS[layout], device)

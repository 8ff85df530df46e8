"""A value is rounded or wrapped once, to the dtype in which it ends up."""

import numpy as np
import pytest

import ferrokern as fk
from ferrokern import _native
from support.closures import fused, norm2
from support.compare import assert_same
from support.cuts import LARGE_CUTS
from support.devices import on_every_architecture
from support.dtypes import BFLOAT16, FLOATS, INTEGERS
from support.layouts import DEVICE, HOST, SHIFTED, STEPPED, TRANSPOSED
from support.rounding import around_ties, doubles_around_ties, integers_around_ties

HALVES = FLOATS[:2]
each_half = pytest.mark.parametrize("dtype", HALVES, ids=str)


class TestConversions:
    @pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
    @pytest.mark.parametrize("source", INTEGERS, ids=str)
    def test_of_integers(self, device, source, dtype):
        values, nearest = integers_around_ties(source, dtype)
        x = DEVICE(values, device)
        assert_same(x.astype(dtype), nearest)
        assert_same(fk.maximum(x, x, out=fk.empty(x.shape, dtype, device=device)), nearest)

    @each_half
    def test_of_float64(self, device, dtype):
        values, nearest = doubles_around_ties(dtype)
        assert_same(DEVICE(values, device).astype(dtype), nearest)

    @pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
    def test_of_python_integers(self, dtype):
        zero = fk.zeros((), dtype, device="cpu")
        for number, nearest in zip(*around_ties(dtype, 127), strict=True):
            assert (zero + number).item() == nearest
            assert fk.full((), -number, dtype, device="cpu").item() == -nearest

    def test_of_one_element_on_the_host(self, device):
        x = fk.zeros(2, BFLOAT16, device=device)
        x[0], x[1] = np.int32(2**24 + 2**16 + 1), 1 + 2**-8 + 2**-40
        assert x.tolist() == [2**24 + 2**17, 1 + 2**-7]
        assert fk.asarray([2**24 + 2**16 + 1], BFLOAT16, device=device).item() == 2**24 + 2**17


class TestReductions:
    @pytest.mark.parametrize("place", [HOST, DEVICE], ids=["host", "device"])
    @pytest.mark.parametrize(
        ("values", "out", "total"),
        [
            (np.full(4, 2**62), "float64", 2**64),
            (np.full(4, 2**63, np.uint64), "float32", 2**65),
            (np.full(4, -(2**62)), "bfloat16", -(2**64)),
            (np.full(4, 2**31 - 1, np.int32), "float64", 4 * (2**31 - 1)),
            (np.float16([2**15] * 4), "bfloat16", 2**17),
            (np.array([1, 2**-10, 0, 0], BFLOAT16), "float16", 1 + 2**-10),
            (np.array([1, 2**-10, 0, 0], BFLOAT16), "float32", 1 + 2**-10),
            (np.float32([1, 2**-40, 0, 0]), "float64", 1 + 2**-40),
        ],
        ids=lambda each: str(getattr(each, "dtype", each)),
    )
    def test_sums_and_means(self, device, place, values, out, total):
        x, out = place(values, device), fk.empty((), out, device=device)
        assert fk.sum(x, out=out).item() == np.sum(x, out=out).item() == total
        assert fk.mean(x, out=out).item() == total / 4

    def test_integers_into_integers_lose_no_low_bit(self, device):
        out = fk.empty((), "int64", device=device)
        assert fk.sum(np.uint64([2**60, 1]), out=out).item() == 2**60 + 1

    @pytest.mark.parametrize(
        ("values", "out", "total"),
        [
            (np.float16([300, 1]), "float32", 90_001),
            (np.int8([100, 1]), "int32", 10_001),
            (np.int64([2**32, 2**32]), "float64", 2**65),
        ],
        ids=lambda each: str(getattr(each, "dtype", each)),
    )
    def test_closures(self, device, values, out, total):
        assert norm2(values, out=fk.empty((), out, device=device)).item() == total

    def test_a_closures_own_dtype_is_kept_for_the_elements(self, device):
        total = fk.reduction(combine="|a, b| a + b", identity=0, dtype=BFLOAT16)
        out = fk.empty((), "float32", device=device)
        assert total(np.float32([1 + 2**-20, 2**-10]), out=out).item() == 1 + 2**-10


def test_an_elementwise_closure_rounds_only_to_out(device):
    x, out = np.array([1 + 2**-7], BFLOAT16), fk.empty(1, "float32", device=device)
    # The number is rounded to the arrays' dtype all the same.
    assert fused(x, x, 1 + 2**-20, out=out).item() == (1 + 2**-7) ** 2 + 1


@pytest.mark.parametrize(
    ("a", "b", "out", "product"),
    [
        (np.array([1, 2**-10], BFLOAT16), 1, "float32", 1 + 2**-10),
        (np.array([1, 2**-10], BFLOAT16), 1, "float16", 1 + 2**-10),
        (np.array([1, 2**-40], BFLOAT16), 1, "float64", 1 + 2**-40),
        (np.float16([256, 256]), 256, "bfloat16", 2**17),
        (np.float32([1, 2**-40]), 1, "float64", 1 + 2**-40),
        (np.int8([100, -128]), 100, "int32", -2800),
        (np.uint8([200, 200]), 2, "int16", 800),
        (np.int8([100, 100]), 4, "float16", 800),
        (np.int32([2**30, 2**30 + 1]), 4, "int64", 2**33 + 4),
        (np.int64([2**62, 2**62]), 2, "float64", 2**64),
        (np.uint64([2**60, 1]), 1, "int64", 2**60 + 1),
        (np.array([True, True]), True, "int32", 1),
    ],
    ids=lambda each: str(getattr(each, "dtype", each)),
)
def test_a_product_into_another_dtype(device, a, b, out, product):
    out = fk.empty(1, out, device=device)
    assert fk.matmul(a[None], np.full_like(a, b), out=out).item() == product


def check_unrounded(device, dtype, a_shape, n, layout=DEVICE):
    """The sums are whole numbers that float32 holds, and that 16 bits do not."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-30, 31, s).astype(np.float32) for s in [a_shape, (a_shape[-1], n)])
    bias, exact = random.integers(-2000, 2000, n).astype(np.float32).astype(dtype), a @ b
    a, b = DEVICE(a.astype(dtype), device), TRANSPOSED(b.astype(dtype), device)

    out, buffer = layout.with_buffer(np.full_like(exact, np.nan), device)
    fk.matmul(a, b, out=out)
    assert_same(buffer, layout.with_buffer(exact, device)[1], signed_zeros=False)

    with np.errstate(over="ignore"):
        expected = (exact + bias.astype(np.float32)).astype(dtype)
    out, buffer = layout.with_buffer(np.full_like(expected, np.nan), device)
    _native.matmul_bias(a, b, layout(bias, device), out)
    assert_same(buffer, layout.with_buffer(expected, device)[1], signed_zeros=False)


# The shape of A and the columns of B. On `sim` they reach every kernel, and each tile of `mma`.
PRODUCTS = {
    "tiny": ((5, 9), 7),
    "row": ((100,), 37),
    "column": ((37, 100), 1),
    "split row": ((1, 9000), 5),
    "whole tiles": ((64, 72), 128),
    "ragged": ((65, 75), 127),
    "medium": ((249, 19), 251),
    "large": ((249, 19), 505),
    "split": ((17, 1543), 23),
    "stack": ((2, 18, 70), 20),
    "no terms": ((3, 0), 4),
}


@each_half
class TestProductsOf16BitFloats:
    @on_every_architecture
    @pytest.mark.parametrize("name", PRODUCTS)
    def test_every_kernel(self, device, dtype, name):
        check_unrounded(device, dtype, *PRODUCTS[name])

    @pytest.mark.parametrize("layout", [SHIFTED, STEPPED, HOST], ids=["shifted", "stepped", "host"])
    @pytest.mark.parametrize("name", ["tiny", "row", "whole tiles", "stack", "no terms"])
    def test_other_layouts(self, device, dtype, name, layout):
        check_unrounded(device, dtype, *PRODUCTS[name], layout)

    @pytest.mark.gpu
    @pytest.mark.parametrize("cut", [*LARGE_CUTS.values(), (4096, 512, 4096)], ids=str)
    def test_large_products(self, dtype, cut):
        check_unrounded("cuda", dtype, cut[:2], cut[2])

    def test_a_bias_that_is_no_row(self, device, dtype):
        a, b = (DEVICE(np.array(x, dtype), device) for x in ([[1, 2**-12]] * 2, [[1] * 3] * 2))
        bias, out = (
            DEVICE(np.array([[-1], [-1]], dtype), device),
            DEVICE(np.ones((2, 3), dtype), device),
        )
        assert _native.matmul_bias(a, b, bias, out).tolist() == [[2**-12] * 3] * 2

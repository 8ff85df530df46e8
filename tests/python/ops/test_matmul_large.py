"""Matrix products that fill a real GPU. The inputs are small integers, so the results are exact.

The shapes are named for the kernel that an H100, with 132 multiprocessors, chooses.
"""

import functools
import itertools

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.cuts import LARGE_CUTS
from support.devices import limited_to
from support.dtypes import random_values, small_integers
from support.layouts import PADDED, SHIFTED, STEPPED
from support.oracle import check_matmul, exact_product

pytestmark = pytest.mark.gpu

each_half = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


@pytest.fixture(
    params=["own", *(pytest.param(arch, marks=limited_to(arch)) for arch in ("sm_80", "sm_75"))]
)
def _each_architecture():
    """Repeats a test with the kernels of older cards."""


@functools.lru_cache(maxsize=1)
def problem(a_shape, b_shape):
    a, b = small_integers(a_shape, "float32", 1), small_integers(b_shape, "float32", 2)
    return a, b, a @ b


def on_gpu(values, dtype, by_columns=False):
    """Converts on the GPU, where it is quick."""
    if by_columns:
        return fk.asarray(values, device="cuda").T.astype(dtype).T
    return fk.asarray(values, device="cuda").astype(dtype)


def assert_exact(result, product):
    # The difference is taken on the GPU too, and only a wrong result is looked at on the host.
    expected = on_gpu(product, result.dtype)
    assert result.shape == expected.shape
    if float(fk.max(fk.abs(result - expected))) != 0:
        assert_same(result, expected, signed_zeros=False)


@pytest.mark.usefixtures("_each_architecture")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("cut", LARGE_CUTS)
def test_every_cut_with_every_transposition(cut, dtype):
    m, k, n = LARGE_CUTS[cut]
    a, b, product = problem((m, k), (k, n))
    for a_by_columns, b_by_columns in itertools.product([False, True], repeat=2):
        out = fk.full((m, n), np.nan, dtype, device="cuda")
        fk.matmul(on_gpu(a, dtype, a_by_columns), on_gpu(b, dtype, b_by_columns), out=out)
        assert_exact(out, product)


@pytest.mark.usefixtures("_each_architecture")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        pytest.param((4088, 584), (584, 4088), id="more large tiles than multiprocessors"),
        pytest.param((3000, 584), (584, 3000), id="more narrow tiles"),
        pytest.param((300, 120, 136), (300, 136, 120), id="more medium tiles"),
        pytest.param((400, 120, 200), (400, 200, 56), id="more small tiles"),
        pytest.param((140, 248, 136), (140, 136, 248), id="stack of large tiles"),
        pytest.param((2048, 8), (8, 2048), id="one short step"),
        pytest.param((2047, 583), (583, 2041), id="odd sizes"),
        pytest.param((1921, 64), (64, 2049), id="one row and column past a tile"),
        pytest.param((3, 120, 4104), (3, 4104, 56), id="split stack"),
        pytest.param((3, 121, 4099), (3, 4099, 57), id="split stack of odd sizes"),
        pytest.param((248, 136), (140, 136, 248), id="one matrix times a stack"),
        pytest.param((9, 200, 136), (136, 264), id="stack folded into rows"),
        pytest.param((3, 1, 200, 136), (5, 136, 264), id="both broadcast"),
        pytest.param((13, 520), (520, 34_001), id="few rows"),
        pytest.param((29, 520), (520, 16_001), id="twice as many rows"),
        pytest.param((34_001, 520), (520, 13), id="few columns"),
        pytest.param((4104, 264), (264, 4104), id="edge tiles that are nearly empty"),
        pytest.param((3000, 2000), (2000,), id="matrix times vector"),
        pytest.param((2000,), (2000, 3000), id="vector times matrix"),
        pytest.param((2**20 + 3,), (2**20 + 3,), id="dot product"),
        pytest.param((70_000, 24, 8), (70_000, 8, 16), id="70000 matrices in tiles"),
    ],
)
def test_shapes(a_shape, b_shape, dtype):
    a, b, product = problem(a_shape, b_shape)
    assert_exact(on_gpu(a, dtype) @ on_gpu(b, dtype), np.asarray(product))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("m", [2, 9, 63, 64, 65, 129, 2056])
def test_what_an_earlier_product_left_in_shared_memory_does_no_harm(m, dtype):
    # float32 is multiplied as bfloat16, but not if it holds NaN.
    poison = fk.full((2048, 2048), np.nan, dtype.replace("float32", "bfloat16"), device="cuda")
    a, b, product = problem((m, 520), (520, 2056))
    for by_columns in (False, True):
        x, y = on_gpu(a, dtype, by_columns), on_gpu(b, dtype, by_columns)
        poison @ poison
        assert_exact(x @ y, product)
        poison @ poison
        assert_exact(y.T @ x.T, product.T)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("cut", ["medium", "large", "split large"])
def test_the_portable_kernels(cut, dtype):
    m, k, n = LARGE_CUTS[cut]
    a, b, product = problem((m, k), (k, n))
    for by_columns in (False, True):
        result = on_gpu(a, dtype, by_columns) @ on_gpu(b, dtype, by_columns)
        assert_same(result, product.astype(np.int64).astype(dtype), signed_zeros=False)


@each_half
@pytest.mark.parametrize("layout", [PADDED, SHIFTED, STEPPED], ids=["padded", "shifted", "stepped"])
@pytest.mark.parametrize("shape", [(3, 200, 136), (3, 131, 77), (1, 40, 4100)], ids=str)
def test_stacks_that_are_views(shape, layout, dtype):
    batch, m, k = shape
    a, b = small_integers(shape, dtype, 1), small_integers((batch, k, m), dtype, 2)
    expected = exact_product(a, b)
    out, buffer = layout.with_buffer(np.full_like(expected, np.nan), "cuda")
    fk.matmul(layout(a, "cuda"), layout(b, "cuda"), out=out)
    assert_same(buffer, layout.with_buffer(expected, "cuda")[1], signed_zeros=False)


@each_half
def test_stacks_of_transposed_matrices(dtype):
    a = small_integers((5, 136, 200), dtype, 1).swapaxes(1, 2)
    b = small_integers((5, 264, 136), dtype, 2).swapaxes(1, 2)
    assert_same(fk.matmul(a, b, device="cuda"), exact_product(a, b), signed_zeros=False)


@pytest.mark.usefixtures("_each_architecture")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_long_sums_of_fractions_stay_within_the_tolerance(dtype):
    a, b = random_values((2048, 2048), dtype, 1), random_values((2048, 2048), dtype, 2)
    result = fk.matmul(a, b, device="cuda")
    check_matmul(result[::67, ::61], a[::67], b[:, ::61])


@limited_to("sm_75")
@each_half
def test_the_oldest_architecture_leaves_the_tensor_cores_alone(dtype):
    # They round otherwise, so equal bits show that the portable kernel ran.
    # K is too short for either device to split.
    a = random_values((200, 120), dtype)
    assert_same(fk.matmul(a, a.T, device="cuda"), fk.matmul(a, a.T, device="sim"))

"""Matrix products against NumPy, at sizes that `sim` can run."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.compare import assert_kind, assert_same
from support.dtypes import DTYPES, FLOATS, non_finite_values, random_values, small_integers
from support.layouts import DEVICE, PADDED, SHIFTED, STEPPED, TRANSPOSED, unmergeable
from support.oracle import check_matmul, exact_product

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)

# M, K and N for which `sim`, with its four multiprocessors, chooses each kernel.
CUTS = {
    "direct": (9, 33, 7),
    "direct and tall": (300, 64, 3),
    "small tiles": (70, 37, 50),
    "medium tiles": (252, 20, 248),
    "large tiles": (250, 21, 500),
    "split small tiles": (30, 1100, 41),
    "split dot product": (1, 3000, 1),
}

lengths = st.sampled_from([5, 1, 2, 4, 8, 16, 17, 24, 40, 65, 72])


@st.composite
def operand_shapes(draw):
    m, k, n = draw(lengths), draw(lengths), draw(lengths)
    batch = tuple(draw(st.lists(st.sampled_from([2, 3, 1]), max_size=2)))
    a = (*draw(strategies.broadcasting_to(batch)), m, k)
    b = (*draw(strategies.broadcasting_to(batch)), k, n)
    return draw(st.sampled_from([(a, b), (a, b), (a, b[-2:]), (a, (k,)), ((k,), b), ((k,), (k,))]))


@strategies.more_examples
@given(st.data(), operand_shapes(), strategies.dtypes)
def test_matmul_matches_numpy(device, data, shapes, dtype):
    dtypes = [dtype, data.draw(st.just(dtype) | strategies.dtypes)]
    values = [
        data.draw(strategies.values(shape, dtype, non_finite_values))
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    operands = [data.draw(strategies.layouts)(each, device) for each in values]

    result = fk.matmul(*operands, device=device)

    assert_kind(result, operands, device)
    check_matmul(result, *values)


@each_dtype
@pytest.mark.parametrize("cut", CUTS)
def test_every_kernel_with_every_dtype(device, cut, dtype):
    m, k, n = CUTS[cut]
    a, b = random_values((m, k), dtype, 1), random_values((k, n), dtype, 2)
    if dtype == np.bool_:
        # Or else every result is true.
        a &= np.random.default_rng(3).random(a.shape) < 2 / k
    check_matmul(fk.matmul(a, b, device=device), a, b)


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_every_kernel_with_every_layout(device, dtype, cut):
    m, k, n = CUTS[cut]
    a, b = small_integers((m, k), dtype, 1), small_integers((k, n), dtype, 2)
    expected = exact_product(a, b)
    for a_layout, b_layout, out_layout in [
        (TRANSPOSED, DEVICE, PADDED),
        (DEVICE, TRANSPOSED, SHIFTED),
        (TRANSPOSED, TRANSPOSED, TRANSPOSED),
        (SHIFTED, STEPPED, STEPPED),
        (STEPPED, SHIFTED, DEVICE),
    ]:
        out, buffer = out_layout.with_buffer(np.full_like(expected, np.nan), device)
        fk.matmul(a_layout(a, device), b_layout(b, device), out=out)
        assert_same(buffer, out_layout.with_buffer(expected, device)[1], signed_zeros=False)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        pytest.param((120, 1030), (1030, 125), id="split medium tiles"),
        pytest.param((120, 1030), (1030, 250), id="split large tiles"),
        pytest.param((2, 20, 700), (2, 700, 30), id="split stack"),
        pytest.param((600, 21), (21, 70), id="more rows of tiles than a band"),
        pytest.param((3, 1, 20, 24), (4, 24, 32), id="both broadcast"),
        pytest.param((5, 20, 24), (24, 32), id="stack folded into rows"),
        pytest.param((40, 1, 24), (24, 32), id="vectors folded into rows"),
        pytest.param((20, 24), (5, 24, 32), id="one matrix times a stack"),
        pytest.param((300, 200), (200,), id="matrix times vector"),
        pytest.param((200,), (200, 300), id="vector times matrix"),
        pytest.param((100, 1), (1, 100), id="outer product"),
        pytest.param((70_000, 2, 3), (70_000, 3, 2), id="70000 matrices"),
    ],
)
@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
def test_shapes(device, dtype, a_shape, b_shape):
    a, b = small_integers(a_shape, dtype, 1), small_integers(b_shape, dtype, 2)
    assert_same(fk.matmul(a, b, device=device), exact_product(a, b), signed_zeros=False)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int16"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_operands_that_repeat_along_an_axis(device, axis, dtype):
    shape = [3, 40, 40]
    distinct = small_integers([1 if i == axis else n for i, n in enumerate(shape)], dtype)
    a = np.broadcast_to(distinct, shape)
    assert_same(fk.matmul(a, a, device=device), exact_product(a, a), signed_zeros=False)


@each_float
@pytest.mark.parametrize("size", [3, 72])
def test_the_identity_changes_no_bit(device, size, dtype):
    a, identity = random_values((size, size), dtype), np.eye(size).astype(dtype)
    for precision in (None, "ieee"):
        assert_same(fk.matmul(a, identity, precision=precision, device=device), a)
        assert_same(fk.matmul(identity, a, precision=precision, device=device), a)


@each_float
@pytest.mark.parametrize("size", [3, 70])
def test_zero_times_infinity_is_nan_there_and_nowhere_else(device, size, dtype):
    zeros, b = np.zeros((size, size), dtype), np.ones((size, size), dtype)
    b[-1, -1] = np.inf
    expected = zeros.copy()
    expected[:, -1] = np.nan
    assert_same(fk.matmul(zeros, b, device=device), expected)
    assert_same(fk.matmul(b, zeros, device=device), expected.T)


@each_float
def test_neighbours_of_a_view_are_never_multiplied(device, dtype):
    x = fk.full((80, 80), np.nan, dtype, device=device)
    x[8:45, 8:45] = 1
    assert_same(x[8:45, 8:45] @ x[8:45, 8:45], np.full((37, 37), 37).astype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_products_are_summed_in_float32(device, dtype):
    ones = fk.ones((20, 4096), dtype, device=device)
    assert_same(ones @ ones.T, np.full((20, 20), 4096).astype(dtype))


@each_dtype
def test_no_terms_give_zeros(device, dtype):
    a, b = np.empty((2, 3, 0), dtype), np.empty((0, 4), dtype)
    out = fk.ones((2, 3, 4), dtype, device=device)
    assert_same(fk.matmul(a, b, out=out), np.zeros((2, 3, 4), dtype))
    assert_same(fk.matmul(b[:, 0], b[:, 0], device=device), dtype.type(0))


@pytest.mark.parametrize("shapes", [((0, 3), (3, 4)), ((2, 3), (3, 0)), ((0, 2, 3), (1, 3, 4))])
def test_empty_results(device, shapes):
    a, b = (np.ones(shape) for shape in shapes)
    assert_same(fk.matmul(a, b, device=device), a @ b)


@pytest.mark.parametrize("size", [4, 70])
def test_any_byte_but_zero_is_true(device, size):
    a, b = np.eye(size, dtype=np.uint8) * 2, np.tri(size, dtype=np.uint8) * 128
    assert_same(fk.matmul(a.view(bool), b.view(bool), device=device), b != 0)


def test_batch_axes_that_cannot_be_merged(device):
    a, b = small_integers((2, 3, 2, 3, 4, 5), "int64", 1), small_integers((3, 2, 1, 5, 2), "int64")
    assert_same(unmergeable(a, device) @ unmergeable(b, device), a @ b)


def test_64_dimensions(device):
    a = small_integers((2,) + (1,) * 61 + (3, 3), "int32")
    assert_same(fk.matmul(a, a, device=device), (a.squeeze() @ a.squeeze()).reshape(a.shape))
    vector = np.int32([1, 2, 3])
    assert_same(fk.matmul(a, vector, device=device), (a.squeeze() @ vector).reshape(a.shape[:-1]))

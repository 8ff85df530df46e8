"""The edges of the matmul kernels, on each architecture that has kernels of its own.

Shapes are M, K and N. The inputs are small integers, so the results are exact.
"""

import itertools

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.devices import on_every_architecture, on_gpu_kernels
from support.dtypes import DTYPES, random_values
from support.framed import DIRECTIONS, check_framed, factors, framed
from support.layouts import DEVICE, PADDED, SHIFTED, STEPPED, TRANSPOSED
from support.oracle import check_matmul, exact_product

each_tensor_core_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])


@on_every_architecture
class TestMatrices:
    @pytest.mark.parametrize("dtype", ["float16", "float64"])
    @pytest.mark.parametrize(
        "shape",
        [(31, 67, 29), (65, 75, 127), (121, 67, 249), (249, 67, 251), (249, 19, 505)],
        ids=str,
    )
    def test_ragged_tiles_in_every_direction(self, device, shape, dtype):
        check_framed(device, dtype, shape)

    @each_tensor_core_dtype
    def test_every_length_of_k_around_a_chunk_and_a_step(self, device, dtype):
        lengths = [1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65, 127, 128, 129, 191, 192, 193, 257]
        for k, directions in zip(lengths, itertools.cycle(DIRECTIONS)):
            check_framed(device, dtype, (19, k, 21), [directions])

    @pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
    @pytest.mark.parametrize("shape", [(67, 459, 99), (249, 331, 251), (249, 267, 505)], ids=str)
    def test_k_goes_round_the_stages(self, device, shape, dtype):
        check_framed(device, dtype, shape, [(False, False)])

    @each_tensor_core_dtype
    @pytest.mark.parametrize("shape", [(17, 1543, 23), (61, 1031, 63)], ids=str)
    def test_a_split_of_k(self, device, shape, dtype):
        check_framed(device, dtype, shape, [(False, True), (True, False)])

    @each_tensor_core_dtype
    def test_rows_that_are_not_aligned(self, device, dtype):
        check_framed(device, dtype, (37, 70, 42), shift=1)

    @each_tensor_core_dtype
    @pytest.mark.parametrize("k", [21, 1100], ids=["whole", "split"])
    def test_strided_stacks(self, device, k, dtype):
        a, b = factors((2, 18, k), (2, k, 20), dtype)
        expected = exact_product(a, b)
        for a_layout, b_layout, out_layout in [
            (STEPPED, TRANSPOSED, SHIFTED),
            (TRANSPOSED, PADDED, STEPPED),
            (PADDED, STEPPED, TRANSPOSED),
        ]:
            out, buffer = out_layout.with_buffer(np.full_like(expected, np.nan), device)
            fk.matmul(a_layout(a, device), b_layout(b, device), out=out)
            assert_same(buffer, out_layout.with_buffer(expected, device)[1], signed_zeros=False)

    @each_tensor_core_dtype
    @pytest.mark.parametrize(
        "batches", [((3,), (3,)), ((), (3,)), ((3,), ()), ((2, 1), (3,))], ids=str
    )
    def test_batches(self, device, batches, dtype):
        a, b = factors((*batches[0], 21, 35), (*batches[1], 35, 19), dtype)
        expected = exact_product(a, b)
        assert_same(framed(a, device)[0] @ framed(b, device)[0], expected, signed_zeros=False)
        a, b = (np.ascontiguousarray(x.mT).mT[..., ::-1, :, :] if x.ndim > 2 else x for x in (a, b))
        assert_same(fk.matmul(a, b, device=device), exact_product(a, b), signed_zeros=False)

    @each_tensor_core_dtype
    def test_fractions_stay_within_the_tolerance(self, device, dtype):
        a, b = random_values((33, 300), dtype, 1), random_values((300, 35), dtype, 2)
        check_matmul(fk.matmul(a, b, device=device), a, b)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
    @pytest.mark.parametrize(
        "shape", [(2, 67, 300), (15, 67, 521), (521, 67, 3), (3, 1100, 130)], ids=str
    )
    def test_thin_results(self, device, shape, dtype):
        check_framed(device, dtype, shape, [(False, False), (True, True)])


@on_gpu_kernels
@pytest.mark.parametrize(
    "shape",
    [(12, 37, 524), (524, 37, 12), (28, 37, 300), (68, 37, 76), (236, 21, 244), (236, 21, 500)],
    ids=str,
)
def test_float32_tiles_whose_edges_are_whole_vectors(device, shape):
    check_framed(device, "float32", shape)


@on_gpu_kernels
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_thin_results_of_every_dtype(device, dtype):
    check_framed(device, dtype, (13, 70, 261), [(False, True)])
    check_framed(device, dtype, (261, 70, 13), [(True, False)], shift=1)


@on_gpu_kernels
class TestVectors:
    """One kernel serves every architecture."""

    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    @pytest.mark.parametrize("shift", [0, 1], ids=["aligned", "shifted"])
    def test_either_side_in_every_direction(self, device, shift, dtype):
        check_framed(device, dtype, (37, 531, 1), shift=shift)
        check_framed(device, dtype, (1, 531, 37), shift=shift)

    @pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
    @pytest.mark.parametrize(
        ("results", "k"), [(2, 65), (1100, 65), (9, 1024), (16, 4099), (3, 70_001)], ids=str
    )
    def test_few_and_many_results(self, device, results, k, dtype):
        check_framed(device, dtype, (results, k, 1), [(False, True), (True, True)])
        check_framed(device, dtype, (1, k, results), [(False, False), (False, True)])

    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_a_dot_product_that_is_split(self, device, dtype):
        k = 140_000 // dtype.itemsize + 1
        a, b = factors(k, k, dtype)
        assert_same(fk.matmul(a, b, device=device), exact_product(a, b), signed_zeros=False)

    @pytest.mark.parametrize("k", [100, 9000], ids=["whole", "split"])
    @pytest.mark.parametrize(("m", "n"), [(1, 5), (5, 1), (1, 1)])
    def test_strided_stacks(self, device, m, n, k):
        a, b = factors((2, m, k), (2, k, n), "float32")
        expected = exact_product(a, b)
        for layouts in itertools.permutations([STEPPED, TRANSPOSED, SHIFTED]):
            a_layout, b_layout, out_layout = layouts
            out, buffer = out_layout.with_buffer(np.full_like(expected, np.nan), device)
            fk.matmul(a_layout(a, device), b_layout(b, device), out=out)
            assert_same(buffer, out_layout.with_buffer(expected, device)[1], signed_zeros=False)

    @pytest.mark.parametrize(
        "shapes",
        [
            ((3, 20, 100), (100,)),
            ((100,), (3, 100, 20)),
            ((20, 100), (3, 100, 1)),
            ((2, 1, 1, 100), (3, 100, 20)),
        ],
        ids=str,
    )
    def test_broadcast_batches(self, device, shapes):
        a, b = factors(*shapes, "bfloat16")
        assert_same(DEVICE(a, device) @ DEVICE(b, device), exact_product(a, b), signed_zeros=False)

    def test_operands_that_repeat_along_an_axis(self, device):
        for matrix_shape, vector_shape in ((1, 200), 200), ((40, 1), 200), ((40, 200), 1):
            a, b = factors(matrix_shape, vector_shape, "int32")
            a, b = np.broadcast_to(a, (40, 200)), np.broadcast_to(b + 3, 200)
            assert_same(fk.matmul(a, b, device=device), a @ b)
            assert_same(fk.matmul(b, a.T, device=device), a @ b)

    @pytest.mark.parametrize("layout", [DEVICE, TRANSPOSED], ids=["by rows", "by columns"])
    def test_zero_times_infinity_is_nan_there_and_nowhere_else(self, device, layout):
        matrix, vector = np.ones((37, 131), np.float16), np.ones(131, np.float16)
        matrix[5, -1], vector[-1] = 0, np.inf
        expected = np.where(np.arange(37) == 5, np.nan, np.inf).astype(np.float16)
        assert_same(fk.matmul(layout(matrix, device), vector), expected)

    def test_any_byte_but_zero_is_true(self, device):
        matrix, vector = np.eye(128, dtype=np.uint8) * 2, np.tile(np.uint8([0, 128, 1, 4]), 32)
        for x in (matrix, matrix.T):
            assert_same(fk.matmul(x.view(bool), vector.view(bool), device=device), vector != 0)


@on_every_architecture
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
class TestStacksThatBecomeRows:
    """A stack times one matrix is a taller product, which must not mislead the choice of kernel."""

    def test_a_result_that_needs_a_stand_in(self, device, dtype):
        a, b = factors((2, 3, 1, 100), (2, 1, 100, 7), dtype)
        out = fk.zeros((7, 1, 3, 2), dtype, device=device).T
        fk.matmul(a, b, out=out)
        assert_same(out, exact_product(a, b), signed_zeros=False)

    @pytest.mark.parametrize("k", [1, 2, 72])
    def test_lone_rows(self, device, dtype, k):
        a, b = factors((40, 1, k), (k, 40), dtype)
        for left in a, np.broadcast_to(a[0], a.shape):
            found = fk.matmul(left, b, device=device)
            assert_same(found, exact_product(left, b), signed_zeros=False)

    def test_random_stacks_in_random_orders(self, device, dtype):
        random = np.random.default_rng(0)

        def reordered(values):
            order = random.permutation(values.ndim) if random.random() < 0.4 else range(values.ndim)
            stored = np.ascontiguousarray(values.transpose(order))
            return stored.transpose(np.argsort(order))

        for _ in range(60):
            m, k, n = random.choice([1, 1, 8, 24, 72], 3)
            batch = random.choice([1, 2, 9], 2)
            a_batch, b_batch = (np.where(random.random(2) < 0.6, batch, 1) for _ in "ab")
            a, b = map(reordered, factors((*a_batch, m, k), (*b_batch, k, n), dtype))
            expected = exact_product(a, b)
            out = fk.zeros(expected.shape[::-1], dtype, device=device).T
            out = out if random.random() < 0.5 else None
            assert_same(fk.matmul(a, b, out=out, device=device), expected, signed_zeros=False)

"""`ferrokern_std::ampere` in a user's kernel, against NumPy."""

import numpy as np
import pytest

import ferrokern as fk
from benches.peaks import arch_in_use
from support.compare import assert_same
from support.dtypes import random_values
from support.kernels import KERNELS

SOURCE = KERNELS / "ampere.rs"
WARP = {"grid": 1, "block": 32, "shared_bytes": 1024}

LANES = np.arange(32)
G, Q = LANES[:, None] // 4, LANES[:, None] % 4


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def fragments(a, b, sums):
    """What each lane holds, by the table in `ampere::mma`."""
    i = np.arange(4)
    a_words, b_words = a.reshape(16, 8, -1), b.T.reshape(8, 8, -1)
    return (
        a_words[G + 8 * (i % 2), Q + 4 * (i // 2)].reshape(32, -1),
        b_words[G, Q + 4 * i[:2]].reshape(32, -1),
        sums[G + 8 * (i // 2), 2 * Q + i % 2],
    )


def check_product(kernel, dtype, device):
    k, accumulator, largest = (8, np.float64, 2**20) if dtype == "float64" else (16, np.float32, 99)
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-largest, largest, shape) for shape in [(16, k), (k, 8), (16, 8)])
    left, right, sums = fragments(a.astype(dtype), b.astype(dtype), c.astype(accumulator))
    kernel(left, right, sums, device=device, **WARP)
    assert_same(sums, fragments(a, b, a @ b + c)[2].astype(accumulator))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_product_has_the_documented_layout(kernels, device, dtype):
    kernel = kernels.multiply_doubles if dtype == "float64" else kernels.multiply_halves
    check_product(kernel, dtype, device)


@pytest.mark.parametrize(("dtype", "k", "sum_dtype"), [("int8", 32, "i4"), ("float32", 8, "f4")])
def test_a_product_of_int8_or_tf32(kernels, device, dtype, k, sum_dtype):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-128, 128, shape) for shape in [(16, k), (k, 8), (16, 8)])
    parts = fragments(a.astype(dtype), b.astype(dtype), c.astype(sum_dtype))
    left, right, sums = (part.view(np.uint32) for part in parts)
    if dtype == "float32":
        left |= np.uint32(0x1FFF) * (left != 0)  # A tf32 does not have these bits.
    kernels.multiply_words(dtype == "int8", left, right, sums, device=device, **WARP)
    assert_same(sums.view(sum_dtype), fragments(a, b, a @ b + c)[2].astype(sum_dtype))


def test_hoppers_larger_instruction_has_the_same_layout(device):
    kernel = fk.load(SOURCE, min_arch="sm_90").multiply_doubles
    if device == "cuda" and arch_in_use(device) < 90:
        with pytest.raises(ValueError, match="needs sm_90"):
            check_product(kernel, "float64", device)
    else:
        check_product(kernel, "float64", device)


@pytest.mark.parametrize("transpose", [False, True])
def test_load_matrices(kernels, device, transpose):
    rows, order = random_values((32, 8), "uint16"), np.random.default_rng(1).permutation(32)
    words = np.zeros((32, 4), np.uint32)
    kernels.load_matrices(transpose, rows, np.uint32(16 * order), words, device=device, **WARP)
    matrices = rows[order].reshape(4, 8, 8)
    # In row-major order, a matrix is a pair for each lane.
    pairs = (matrices.mT if transpose else matrices).reshape(4, 32, 2)
    assert_same(words.view(np.uint16).reshape(32, 4, 2), pairs.swapaxes(0, 1))


def copy_rows(kernels, device, size, readable, shifts=(0, 0)):
    source, out = random_values((33, 16), "uint8") | 8, np.zeros((32, 16), np.uint8)
    on_device = fk.asarray(source, device=device)
    kernels.copy_rows(size, on_device, np.uint32(readable), list(shifts), out, **WARP)
    return source[:32], np.roll(out, 1, axis=0)


@pytest.mark.parametrize("size", [4, 8, 16])
def test_a_copy_fills_up_with_zeros(kernels, device, size):
    readable, byte = LANES % (size + 1), np.arange(16)
    source, copied = copy_rows(kernels, device, size, readable)
    assert_same(copied, np.where(byte < readable[:, None], source, np.uint8(7) * (byte >= size)))


def copy_in_groups(kernels, device, pending):
    source, out = random_values((32, 4), "float32"), np.zeros((32, 4), np.float32)
    kernels.copy_in_groups(pending, source, out, device=device, **WARP)
    return source, out


@pytest.mark.parametrize("pending", range(3))
def test_a_wait_covers_all_but_the_last_groups(kernels, device, pending):
    source, out = copy_in_groups(kernels, device, pending)
    assert_same(out[:, : 3 - pending], source[:, : 3 - pending])


@pytest.mark.parametrize("device", ["sim"])
class TestMistakesOnSim:
    @pytest.mark.parametrize("pending", range(4))
    def test_what_was_not_waited_for_is_nan(self, kernels, device, pending):
        _, out = copy_in_groups(kernels, device, pending)
        assert np.isnan(out[:, 3 - pending :]).all()

    @pytest.mark.parametrize("size", [4, 8, 16])
    @pytest.mark.parametrize("side", [(1, 0), (0, 1)], ids=["source", "target"])
    def test_a_misaligned_copy(self, kernels, device, side, size):
        with pytest.raises(fk.KernelPanic, match="misaligned") as caught:
            copy_rows(kernels, device, size, np.full(32, size), [size // 2 * each for each in side])
        assert caught.value.file.endswith(SOURCE.name)

    def test_a_copy_that_reads_more_than_it_moves(self, kernels, device):
        with pytest.raises(fk.KernelPanic, match="8 bytes cannot read 9"):
            copy_rows(kernels, device, 8, np.full(32, 9))

    def test_a_misaligned_row_of_a_matrix(self, kernels, device):
        rows, words = np.zeros((32, 8), np.uint16), np.zeros((32, 4), np.uint32)
        with pytest.raises(fk.KernelPanic, match="align") as caught:
            kernels.load_matrices(False, rows, np.uint32(8 * LANES), words, device=device, **WARP)
        assert caught.value.file.endswith(SOURCE.name)

    @pytest.mark.parametrize("block", [31, 32], ids=["short block", "a lane has left"])
    def test_a_partial_warp(self, kernels, device, block):
        launch, offsets = WARP | {"block": block, "device": device}, np.uint32(16 * LANES)
        with pytest.raises(fk.KernelPanic, match="all 32 lanes"):
            kernels.multiply_doubles(np.ones((31, 4)), np.ones((31, 2)), np.ones((31, 4)), **launch)
        rows, words = np.zeros((32, 8), np.uint16), np.zeros((31, 4), np.uint32)
        with pytest.raises(fk.KernelPanic, match="all 32 lanes"):
            kernels.load_matrices(False, rows, offsets, words, **launch)

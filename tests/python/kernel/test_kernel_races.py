"""The mistakes that running without a GPU brings to light."""

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import FLOATS, random_values
from support.kernels import KERNELS

SOURCE = KERNELS / "races.rs"


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def place_of(text):
    before, _ = SOURCE.read_text().split(text)
    line = before.count("\n") + 1
    return f"{SOURCE.name}:{line}:"


@pytest.mark.parametrize("device", ["cpu", "sim"])
class TestWithoutAGpu:
    def test_different_barriers_are_both_named(self, kernels, device):
        with pytest.raises(fk.KernelPanic, match="barrier") as caught:
            kernels.different_barriers(np.zeros(64, np.uint32), block=64, device=device)
        assert place_of("The even threads' barrier") in str(caught.value)
        assert place_of("The odd threads' barrier") in str(caught.value)
        assert caught.value.block == (0, 0, 0)

    def test_an_endless_wait_is_reported_and_survived(self, kernels, device):
        out = np.zeros(64, np.uint32)
        with pytest.raises(fk.KernelPanic, match="wait") as caught:
            kernels.endless_wait(out, block=64, device=device)
        assert caught.value.block == (0, 0, 0)
        kernels.endless_wait(out, block=1, device=device)
        assert out.all()

    def test_shared_memory_starts_as_nans_in_every_block(self, kernels, device):
        for _ in range(2):
            out = np.zeros((40, 2))
            kernels.read_unwritten_shared(out, grid=40, block=1, shared_bytes=8, device=device)
            assert np.isnan(out).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fresh_memory_on_sim_is_nans_even_when_it_is_recycled(dtype):
    fk.ones(1000, dtype, device="sim")
    assert np.isnan(fk.empty(1000, dtype, device="sim").numpy()).all()


class TestAssertRaceFree:
    def test_a_missing_barrier(self, kernels):
        values, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
        fk.testing.assert_race_free(kernels.reverse, True, values, out, block=64)
        with pytest.raises(AssertionError, match="reverse"):
            fk.testing.assert_race_free(kernels.reverse, False, values, out, block=64)

    @pytest.mark.parametrize(("grid", "block"), [(1, 2), (1, 64), (2, 1), (5, 40)])
    def test_a_race_between_threads_or_blocks(self, kernels, grid, block):
        winner = np.zeros(1, np.uint32)
        fk.testing.assert_race_free(kernels.highest_thread_wins, winner, grid=grid, block=block)
        for kernel in kernels.last_thread_wins, kernels.last_thread_wins_after_a_barrier:
            with pytest.raises(AssertionError, match="last_thread_wins"):
                fk.testing.assert_race_free(kernel, winner, grid=grid, block=block)

    def test_sums_by_float_atomics_differ(self, kernels):
        values, total = random_values(1000, np.float32), np.zeros(1, np.float32)
        with pytest.raises(AssertionError, match="float_sum"):
            fk.testing.assert_race_free(kernels.float_sum, values, total, grid=4)

    @pytest.mark.parametrize("home", [None, "cpu", "sim"])
    def test_each_order_starts_from_a_copy_of_the_arguments(self, kernels, home):
        before = random_values(200, np.float32)
        out = before.copy() if home is None else fk.asarray(before, device=home)
        fk.testing.assert_race_free(kernels.add_block_sum, before.tolist(), out, grid=2, block=100)
        assert_same(out, before)

    def test_a_nan_agrees_with_itself(self, kernels):
        nans, out = np.full(64, np.nan, np.float32), np.zeros(64, np.float32)
        assert fk.testing.assert_race_free(kernels.reverse, True, nans, out, block=64) is None

    def test_a_panic_is_passed_on(self, kernels):
        with pytest.raises(fk.KernelPanic, match="out of bounds"):
            fk.testing.assert_race_free(kernels.add_block_sum, [1.0], np.zeros(2, np.float32))

    def test_a_wrong_argument_is_refused_as_in_a_launch(self, kernels):
        with pytest.raises(TypeError, match=r"last_thread_wins.*winner"):
            fk.testing.assert_race_free(kernels.last_thread_wins, np.zeros(1), grid=1)

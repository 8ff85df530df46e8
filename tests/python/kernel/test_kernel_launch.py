"""Grids, blocks, shared memory and streams, and how an `Output` is shared out among threads."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.kernels import KERNELS, every_shape, launched_ptx
from support.races import SIZE, laps

KIB = 1024


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "launch.rs")


def triple(extent):
    return (*np.atleast_1d(extent).tolist(), 1, 1)[:3]


def counting(size):
    return np.arange(1, size + 1, dtype=np.uint64)


def positions(kernels, size, **launch):
    """For each element: its thread, its block, the block's size and the grid's."""
    out = np.zeros((size, 4, 3), np.uint32)
    kernels.positions(out, **launch)
    return out.transpose(1, 0, 2)


class TestOutput:
    @pytest.mark.parametrize("size", [1, 255, 256, 257, 70_001])
    def test_it_needs_no_grid(self, kernels, device, size):
        out = np.zeros(size, np.uint64)
        kernels.add_index(out, device=device)
        assert_same(out, counting(size))

    @pytest.mark.parametrize("block", [1, 100, (8, 4), (2, 3, 5)], ids=str)
    def test_a_block_alone(self, kernels, device, block):
        out = np.zeros(1000, np.uint64)
        kernels.add_index(out, block=block, device=device)
        assert_same(out, counting(1000))

    @every_shape
    @pytest.mark.parametrize("size", [7, 2500])
    def test_any_launch_visits_each_element_once(self, kernels, device, grid, block, size):
        buffer = fk.zeros(size + 2, np.uint64, device=device)
        kernels.add_index(buffer[1:-1], grid=grid, block=block)
        assert_same(buffer, np.pad(counting(size), 1))

    @every_shape
    def test_threads_take_elements_in_turn_with_x_fastest(self, kernels, device, grid, block):
        threads, blocks, block_dims, grid_dims = positions(
            kernels, 2500, grid=grid, block=block, device=device
        )
        extents = triple(block) + triple(grid)
        expected = np.unravel_index(np.arange(2500) % math.prod(extents), extents, order="F")
        np.testing.assert_array_equal(np.hstack([threads, blocks]), np.transpose(expected))
        assert (np.hstack([block_dims, grid_dims]) == extents).all()

    @pytest.mark.parametrize("sizes", [(3, 2000), (2000, 3), (0, 300)], ids=str)
    def test_a_second_one_may_have_another_length(self, kernels, device, sizes):
        outputs = [np.full(size, 99, np.uint32) for size in sizes]
        kernels.number_both(*outputs, device=device)
        assert [out.tolist() for out in outputs] == [list(range(size)) for size in sizes]

    @pytest.mark.parametrize("grid", [None, 2])
    def test_an_empty_one(self, kernels, device, grid):
        for buffer in np.zeros(4, np.uint64), fk.zeros(4, np.uint64, device=device):
            kernels.add_index(buffer[2:2], grid=grid, device=device)
            assert buffer.tolist() == [0, 0, 0, 0]

    @pytest.mark.gpu
    @pytest.mark.parametrize("grid", [2**22, 2**22 + 1, (2**11, 2**6, 2**5 + 1)], ids=str)
    def test_more_threads_than_32_bits_count(self, kernels, grid):
        out, visits = np.zeros(3000, np.uint64), np.zeros(3000, np.uint32)
        kernels.add_index(out, grid=grid, block=1024, device="cuda")
        kernels.visit_by_grid_stride(visits, grid=grid, block=1024, device="cuda")
        assert_same(out, counting(3000))
        assert (visits == 1).all()


class TestAKernelThatReadsItsPosition:
    """Its default grid covers its output, and is the same on every device."""

    @pytest.mark.parametrize("how", [0, 1], ids=["index_1d", "index"])
    @pytest.mark.parametrize("block", [None, 100])
    def test_it_has_a_thread_for_each_element(self, kernels, device, how, block):
        # A GPU has this many threads only for such a kernel.
        visits = np.zeros(5_000_000 if device == "cuda" else 1000, np.uint32)
        out = np.zeros(visits.size, np.uint8)
        kernels.count_positions(how, visits, out, block=block, device=device)
        assert (visits == 1).all()

    @pytest.mark.parametrize("shape", [(1, 70, 130), (3, 5, 7), (1, 140_000, 33)], ids=str)
    def test_each_axis_of_the_grid_runs_along_one_of_the_output(self, kernels, device, shape):
        if device != "cuda":
            shape = (shape[0], min(shape[1], 500), shape[2])
        visits = np.zeros(shape, np.uint32)
        kernels.count_cells(visits, np.zeros(shape, np.uint8), device=device)
        assert (visits == 1).all()

    def test_a_block_reduction_counts_as_reading_it(self, kernels, device):
        out = np.zeros(600, np.uint32)
        kernels.block_shares(np.zeros(600, np.uint8), out, device=device)
        assert out.tolist() == [256] * 512 + [88] * 88

    def test_a_row_has_as_many_threads_as_on_a_gpu(self, kernels, device):
        out = np.zeros((2, 4096), np.uint32)
        kernels.row_threads(out, device=device)
        assert (out == 128).all()

    def test_outputs_rows_and_panics_do_not_count(self, kernels):
        header = launched_ptx(kernels).split("// end")[0]
        entries = {entry.split()[0]: entry for entry in header.split("// kernel ")[1:]}
        others = {name for name, entry in entries.items() if "// reads_position" not in entry}
        assert others == {"add_index", "number_both", "count_threads", "shared_size", "row_totals"}


class TestGridAndBlock:
    def test_a_block_has_256_threads_by_default(self, kernels, device):
        _, _, block_dims, _ = positions(kernels, 1000, device=device)
        assert (block_dims == [256, 1, 1]).all()

    @every_shape
    def test_every_thread_runs_once(self, kernels, device, grid, block):
        total = np.zeros(1, np.uint32)
        kernels.count_threads(total, grid=grid, block=block, device=device)
        assert total.item() == math.prod(triple(grid) + triple(block))

    @every_shape
    def test_grid_stride_visits_each_index_once(self, kernels, device, grid, block):
        visits = np.zeros(2500, np.uint32)
        kernels.visit_by_grid_stride(visits, grid=grid, block=block, device=device)
        assert (visits == 1).all()

    def test_numpy_integers_count_too(self, kernels, device):
        total = np.zeros(1, np.uint32)
        kernels.count_threads(total, grid=np.int64(3), block=(np.uint8(2), 2), device=device)
        assert total.item() == 12

    def test_the_tallest_grid(self, kernels, device):
        total = np.zeros(1, np.uint32)
        kernels.count_threads(total, grid=(1, 65535), block=1, device=device)
        assert total.item() == 65535

    def test_a_kernel_without_an_output_needs_a_grid(self, kernels, device):
        with pytest.raises((TypeError, ValueError), match=r"count_threads.*grid"):
            kernels.count_threads(np.zeros(1, np.uint32), device=device)

    @pytest.mark.parametrize(
        ("keyword", "value", "error"),
        [
            ("block", 0, ValueError),
            ("block", 1025, ValueError),
            ("block", (32, 33), ValueError),
            ("block", (1, 1, 65), ValueError),
            ("block", (2**16, 2**16), ValueError),
            ("block", (), ValueError),
            ("block", -1, (ValueError, OverflowError)),
            ("block", 32.0, TypeError),
            ("grid", 2**31, ValueError),
            ("grid", (1, 65536), ValueError),
            ("grid", (1, 1, 65536), ValueError),
            ("grid", (1, 1, 1, 1), ValueError),
            ("grid", -1, (ValueError, OverflowError)),
            ("grid", 2**32 + 1, (ValueError, OverflowError)),
            ("grid", "1", TypeError),
            ("grid", (1, 2.0), TypeError),
            ("shared_bytes", 227 * KIB + 1, ValueError),
            ("shared_bytes", -1, (ValueError, OverflowError)),
            ("shared_bytes", 2**32, (ValueError, OverflowError)),
            ("shared_bytes", 1.5, TypeError),
            ("stream", 0, TypeError),
            ("blocks", 1, TypeError),
        ],
    )
    def test_a_launch_that_cannot_be(self, kernels, device, keyword, value, error):
        total = fk.zeros(1, np.uint32, device=device)
        with pytest.raises(error, match=rf"count_threads.*{keyword}"):
            kernels.count_threads(total, **{"grid": 1, keyword: value})
        assert total.item() == 0

    def test_launch_bounds_limit_the_block(self, kernels, device):
        out = np.zeros(100, np.uint32)
        kernels.small_block_size(out, device=device)
        assert (out == 64).all()
        for block in 65, (16, 5):
            with pytest.raises(ValueError, match=r"small_block_size.*\b64\b"):
                kernels.small_block_size(out, block=block, device=device)


class TestSharedBytes:
    # A GPU gives more than 48 KiB only on request. The oldest has 64.
    @pytest.mark.parametrize("size", [4, 48 * KIB, 64 * KIB, 100])
    def test_the_kernel_gets_what_was_asked_for(self, kernels, device, size):
        out = np.zeros(1, np.uint32)
        kernels.shared_size(out, block=1, shared_bytes=size, device=device)
        assert out.item() == size

    @pytest.mark.parametrize("device", ["cpu", "sim"])
    def test_the_most_without_a_gpu(self, kernels, device):
        out = np.zeros(1, np.uint32)
        kernels.shared_size(out, block=1, shared_bytes=227 * KIB, device=device)
        assert out.item() == 227 * KIB


class TestStreams:
    def test_launches_on_several_streams_are_ordered_by_their_arrays(self, kernels, device):
        out = fk.zeros(1000, np.uint64, device=device)
        kernels.add_index(out, stream=fk.Stream(device))
        with fk.Stream(device):
            kernels.add_index(out)
        kernels.add_index(out)
        assert_same(out, 3 * counting(1000))

    def test_a_stream_of_another_device(self, kernels, device):
        out = fk.zeros(1, np.uint64, device=device)
        other = "sim" if device == "cpu" else "cpu"
        with pytest.raises(ValueError, match=rf"add_index.*out.*{device}.*{other}"):
            kernels.add_index(out, stream=fk.Stream(other))

    def test_launches_from_several_threads(self, kernels, device):
        def launch_repeatedly(size):
            out = np.zeros(size, np.uint64)
            for _ in range(10):
                kernels.add_index(out, device=device)
            return out

        with ThreadPoolExecutor(4) as pool:
            for out in pool.map(launch_repeatedly, range(1000, 1008)):
                assert_same(out, 10 * counting(out.size))

    @pytest.mark.gpu
    def test_a_launch_on_a_busy_stream_does_not_wait_and_is_waited_for(self, kernels):
        stream = fk.Stream("cuda")
        for lap in laps():
            out = fk.zeros(SIZE, np.uint64, device="cuda")
            with lap.stalled(stream.handle):
                kernels.add_index(out, stream=stream)
                doubled = out + out
            assert_same(doubled, 2 * counting(SIZE))

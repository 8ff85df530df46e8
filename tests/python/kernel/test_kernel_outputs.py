"""`Output`s of several axes, and several of them walked together."""

import itertools

import numpy as np
import pytest
import torch

import ferrokern as fk
from support.compare import assert_same
from support.kernels import (
    KERNELS,
    assert_message,
    assert_place,
    every_shape,
    panic_of,
    ramp,
    refused,
    zeros,
)
from support.layouts import DEVICE, LAYOUTS, PADDED, STEPPED, TRANSPOSED
from support.races import collector_paused

SOURCE = KERNELS / "views.rs"
CUTS = {
    "interior": np.s_[1:-1, 1:-1],
    "reversed": np.s_[::-1, ::-1],
    "stepped": np.s_[1::2, ::-3],
    "every other row": np.s_[::2],
    "one row": np.s_[2:3, ::2],
    "one column": np.s_[:, 4:5],
}
every_cut = pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def indices(shape):
    return np.moveaxis(np.indices(shape, np.uint64), 0, -1)


def words(*shape):
    return np.zeros(shape, np.uint64)


def check_indexed(kernels, shape, device, **launch):
    expected = indices(shape) + 1
    buffer = fk.zeros(expected.size + 2, np.uint64, device=device)
    kernels.add_indices(buffer[1:-1].reshape(expected.shape), **launch)
    assert_same(buffer, np.pad(expected.ravel(), 1))


class TestIndexed:
    @every_shape
    def test_any_launch_gives_each_element_once_with_its_index(self, kernels, device, grid, block):
        for shape in (301,), (2, 3), (53, 47), (1, 99), (99, 1), (7, 11, 33), (3, 1, 5, 4):
            check_indexed(kernels, shape, device, grid=grid, block=block)

    def test_every_step_through_a_small_array(self, kernels, device):
        for across, down, bands in itertools.product([1, 2, 5, 6], [1, 2, 5, 13], [1, 2, 5, 13]):
            check_indexed(kernels, (3, 4, 5), device, grid=(1, bands), block=(across, down))

    @pytest.mark.parametrize(
        "shape", [(1, 1), (300, 257), (5, 129, 33), (9000, 3), (50, 7, 10)], ids=str
    )
    def test_it_needs_no_grid(self, kernels, device, shape):
        check_indexed(kernels, shape, device)

    @pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (2, 0, 3), (2, 3, 0)], ids=str)
    @pytest.mark.parametrize("grid", [None, (2, 2)], ids=str)
    def test_an_empty_axis(self, kernels, device, shape, grid):
        check_indexed(kernels, shape, device, grid=grid)

    @pytest.mark.gpu
    def test_more_threads_than_32_bits_count(self, kernels):
        check_indexed(kernels, (7, 11, 33), "cuda", grid=2**22 + 1, block=1024)

    @pytest.mark.parametrize("shape", [(3, 5), (0, 5), (3, 0)], ids=str)
    def test_it_knows_its_shape(self, kernels, device, shape):
        facts = words(4) + 99
        kernels.describe_output(words(*shape, 4), facts, device=device)
        assert facts.tolist() == [*shape, np.prod(shape), 0 in shape]


class TestStrides:
    @pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
    @pytest.mark.parametrize("shape", [(37,), (5, 7), (3, 1, 5), (2, 3, 4, 5)], ids=str)
    def test_any_layout_keeps_its_contents_and_its_gaps(self, kernels, device, layout, shape):
        old = 1000 * np.arange(np.prod(shape), dtype=np.uint64).reshape(shape)
        positions = np.arange(old.size, dtype=np.uint64).reshape(shape)
        target, buffer = layout.with_buffer(old, device)
        kernels.add_positions(target, N=len(shape), device=device)
        assert_same(buffer, layout.with_buffer(old + positions, device)[1])

    @every_shape
    def test_any_launch_gives_each_element_once(self, kernels, device, grid, block):
        expected, cut = words(9, 12, 35, 3), np.s_[1:-1, ::-2, 1:-1]
        buffer = DEVICE(expected, device)
        kernels.add_indices(buffer[cut], grid=grid, block=block)
        expected[cut] = indices((7, 6, 33)) + 1
        assert_same(buffer, expected)

    @every_cut
    def test_several_axes_are_written_in_place(self, kernels, device, cut):
        expected, buffer = words(6, 7), DEVICE(words(6, 7), device)
        target = buffer[cut].T
        with collector_paused():
            fk.empty_cache(device)
            used = fk.memory_info(device).used
            kernels.add_positions(target, N=2)
            assert (fk.memory_info(device).used, fk.memory_info(device).cached) == (used, 0)
        expected[cut].T.flat = np.arange(target.size)
        assert_same(buffer, expected)

    @every_cut
    def test_one_axis_takes_any_shape_and_strides(self, kernels, device, cut):
        expected = words(6, 7) + 100
        buffer = DEVICE(expected, device)
        kernels.add_positions(buffer[cut], N=1)
        expected[cut] += np.arange(expected[cut].size, dtype=np.uint64).reshape(expected[cut].shape)
        assert_same(buffer, expected)

    @every_cut
    def test_items_with_gaps_between_them(self, kernels, device, cut):
        for kernel, dtype, item, room in ("pixels", np.uint8, 3, 4), ("vectors", np.float32, 4, 8):
            expected = np.zeros((6, 7, room), dtype)
            buffer, where = DEVICE(expected, device), np.index_exp[cut] + (..., slice(item))
            expected[where] = ramp(6, 7, item)[cut]
            getattr(kernels, f"copy_{kernel}")(expected[where], buffer[where])
            assert_same(buffer, expected)

    def test_zipped_outputs_each_have_their_own(self, kernels, device):
        rows, columns = TRANSPOSED(words(13, 17), device), STEPPED(words(13, 17), device)
        both = PADDED(words(13, 17, 2), device)
        kernels.zip_indexed(rows, columns, both)
        assert_same(np.dstack([rows.numpy(), columns.numpy()]), indices((13, 17)))
        assert_same(both, indices((13, 17)))

    def test_in_a_graph(self, kernels, device):
        expected, buffer = words(4, 5), DEVICE(words(4, 5), device)
        with fk.Graph() as graph:
            kernels.add_positions(buffer[1:-1, 1:-1], N=2)
            kernels.add_positions(buffer[:, 0], N=1)
        graph.replay()
        graph.replay()
        expected[1:-1, 1:-1], expected[:, 0] = [[0, 2, 4], [6, 8, 10]], [0, 2, 4, 6]
        assert_same(buffer, expected)

    @pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
    @pytest.mark.parametrize("stride", [2**31 - 1, 2**31, 2**32 + 5])
    @pytest.mark.parametrize("step", [1, -1])
    def test_a_stride_at_the_limit_of_32_bits(self, kernels, where, stride, step):
        # On `cpu`, only the pages that are touched take up memory.
        target = fk.empty((2, stride), np.uint8, device=where)[::step, :6].reshape(2, 2, 3)
        pixels = ramp(2, 2, 3).astype(np.uint8)
        kernels.copy_pixels(pixels, target)
        assert_same(target, pixels)
        found = np.zeros_like(pixels)
        kernels.copy_pixels(target, found)
        assert_same(found, pixels)

    def test_a_tensor(self, kernels, device):
        u = torch.from_dlpack(DEVICE(zeros(5, 7), device))
        kernels.copy_numbers(ramp(5, 3), u[1:-1, 1:-1].T, device=device)
        assert_same(u.cpu().numpy(), np.pad(ramp(5, 3).T, 1))

    @pytest.mark.gpu
    def test_a_cupy_array(self, kernels):
        cupy = pytest.importorskip("cupy")
        u = cupy.zeros((5, 7), np.float32)
        kernels.copy_numbers(ramp(3, 5), u[1:-1, 1:-1])
        assert_same(u.get(), np.pad(ramp(3, 5), 1))


class TestZip:
    @every_shape
    @pytest.mark.parametrize("size", [0, 7, 2500])
    def test_three_outputs_with_their_old_contents(self, kernels, device, grid, block, size):
        counts, halves = np.ones(size, np.uint8), np.zeros(size)
        pairs = np.full((size, 2), [9, 0], np.uint32)
        kernels.zip_three(counts, halves, pairs, grid=grid, block=block, device=device)
        assert counts.tolist() == [2] * size
        assert_same(halves, np.arange(size) / 2)
        assert pairs.tolist() == [[i, 9] for i in range(size)]

    @every_shape
    def test_with_indices(self, kernels, device, grid, block):
        rows, columns, both = words(13, 17), words(13, 17), words(13, 17, 2)
        kernels.zip_indexed(rows, columns, both, grid=grid, block=block, device=device)
        assert_same(np.dstack([rows, columns]), indices((13, 17)))
        assert_same(both, indices((13, 17)))

    @pytest.mark.parametrize(
        ("sizes", "place", "shapes"),
        [
            ((4, 3, 4), "zip(floats)", "[4] and [3]"),
            ((3, 4, 3), "zip(floats)", "[3] and [4]"),
            ((0, 1, 0), "zip(floats)", "[0] and [1]"),
            ((4, 4, 0), "zip(pairs)", "[4] and [0]"),
        ],
        ids=str,
    )
    def test_unequal_lengths(self, kernels, device, sizes, place, shapes):
        counts = fk.zeros(sizes[0], np.uint8, device=device)
        others = np.zeros(sizes[1]), np.zeros((sizes[2], 2), np.uint32)
        panic = panic_of(kernels.zip_three, counts, *others, device=device)
        assert_place(panic, SOURCE, place)
        assert_message(panic, device, f"outputs of shapes {shapes} cannot be zipped", on_gpu=None)
        assert not counts.numpy().any()

    def test_unequal_shapes_of_one_size(self, kernels, device):
        panic = panic_of(
            kernels.zip_indexed, words(2, 3), words(3, 2), words(3, 2, 2), device=device
        )
        assert_place(panic, SOURCE, "zip(columns.zip")
        assert_message(
            panic, device, "outputs of shapes [2, 3] and [3, 2] cannot be zipped", on_gpu=None
        )


@every_shape
def test_threads_that_iterate_in_different_ways_share_no_element(kernels, device, grid, block):
    first, second = words(53, 47), words(53, 47)
    kernels.sign_in_different_ways(first, second, grid=grid, block=block, device=device)
    # Each thread adds its number, so a second owner would change the sum.
    alone = words(53, 47)
    kernels.sign_in_one_way(alone, grid=grid, block=block, device=device)
    assert alone.all()
    assert first.tolist() == second.tolist() == alone.tolist()


class TestRefusals:
    @pytest.mark.parametrize("shape", [(), (6,), (1, 2, 3), (2, 3, 1)], ids=str)
    def test_another_rank(self, kernels, device, shape):
        target = fk.zeros(shape, np.float32, device=device)
        with refused(TypeError, "copy_numbers", "target", "Output<f32, 2", "2 axes"):
            kernels.copy_numbers(ramp(2, 3), target)
        assert_same(target, zeros(*shape))

    @pytest.mark.parametrize("shape", [(2, 2, 4), (4, 3), (2, 6)], ids=str)
    def test_another_trailing_axis(self, kernels, device, shape):
        source, target = np.ones((2, 2, 3), np.uint8), np.zeros(shape, np.uint8)
        with refused(TypeError, "copy_pixels", "target", r"ends in \(3", "2 axes"):
            kernels.copy_pixels(source, target, device=device)
        assert not target.any()

    def test_a_device_array_whose_items_are_in_pieces(self, kernels, device):
        pixels = np.zeros((2, 4, 3), np.uint8)
        with refused(ValueError, "copy_pixels", "target", "each contiguous", "assign"):
            kernels.copy_pixels(pixels, TRANSPOSED(pixels, device))

    def test_a_stride_that_misaligns_the_items(self, kernels, device):
        whole = DEVICE(zeros(2, 3, 6), device)
        kernels.copy_vectors(ramp(2, 3, 4), whole[..., :4])
        assert whole.tolist() == np.pad(ramp(2, 3, 4), [(0, 0), (0, 0), (0, 2)]).tolist()

    def test_an_array_that_overlaps_itself(self, kernels, device):
        row = torch.from_dlpack(DEVICE(zeros(4), device))
        for target in row[:3].expand(2, 3), row.unfold(0, 3, 1):
            with refused(ValueError, "copy_numbers", "target", "overlaps itself"):
                kernels.copy_numbers(ramp(2, 3), target, device=device)
        assert not row.any()

    def test_the_interior_of_its_own_input(self, kernels, device):
        u = DEVICE(ramp(4, 5), device)
        with refused(ValueError, "copy_numbers", "source", "target", "overlap"):
            kernels.copy_numbers(u, u[1:-1, 1:-1])

    def test_a_read_only_array(self, kernels, device):
        target = zeros(2, 3)
        target.flags.writeable = False
        with refused(ValueError, "copy_numbers", "target", "read-only"):
            kernels.copy_numbers(ramp(2, 3), target, device=device)

    def test_two_that_overlap(self, kernels, device):
        array = fk.zeros((3, 2), np.uint64, device=device)
        with refused(ValueError, "sign_in_different_ways", "first", "second", "overlap"):
            kernels.sign_in_different_ways(array[:2], array[1:])
        assert_same(array, words(3, 2))

"""`View`: inputs of any strides, read where they lie, and never outside."""

import itertools

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import random_values
from support.kernels import KERNELS, assert_message, assert_place, panic_of, ramp, refused, zeros
from support.layouts import DEVICE, LAYOUTS, PADDED, STEPPED, TRANSPOSED, unmergeable
from support.races import collector_paused

SOURCE = KERNELS / "views.rs"
HUGE = 2**64 - 1
OFFSETS = [-(2**31), *range(-3, 4), 2**31 - 1]
PARTICLE = np.dtype([("kind", "u1"), ("position", "f8")], align=True)

ON_DEVICE = {name: layout for name, layout in LAYOUTS.items() if layout.on_device}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)

# Of the first two axes, so that each item stays whole.
CUTS = {
    "whole": np.s_[:],
    "reversed": np.s_[::-1, ::-1],
    "stepped": np.s_[1::2, ::-3],
    "one row": np.s_[2:3],
    "one column": np.s_[:, 4:5],
}
every_cut = pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)


def assert_outside(panic, device, index, shape):
    axis = np.greater_equal(np.uint64(index), np.uint64(shape)).argmax()
    number, length = index[axis], shape[axis]
    on_gpu = f"the index {number} is out of bounds for the length {length} of axis {axis}"
    message = f"the index {index} is out of bounds for the shape {shape}"
    assert_message(panic, device, message, on_gpu)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def copied(kernel, source, device, dtype=np.float32):
    target = np.zeros(source.shape, dtype)
    kernel(source, target, device=device)
    return target


class TestLayouts:
    @every_layout
    @pytest.mark.parametrize("shape", [(37,), (5, 7), (3, 1, 5), (2, 3, 4, 5)], ids=str)
    def test_every_rank(self, kernels, device, layout, shape):
        assert_same(copied(kernels.copy, layout(ramp(*shape), device), device), ramp(*shape))

    def test_axes_that_go_in_turn_forwards_and_backwards(self, kernels, device):
        values = ramp(2, 3, 4, 5)
        assert_same(copied(kernels.copy, unmergeable(values, device), device), values)

    @pytest.mark.parametrize("distinct", [(1,), (5,), (4, 1), (3, 1, 5)], ids=str)
    def test_a_broadcast(self, kernels, device, distinct):
        expected = np.broadcast_to(ramp(*distinct), (3, 4, 5))
        for source in expected, expected[::-1, ::-1, ::-1]:
            assert_same(copied(kernels.copy, source, device), source)
        tensor = torch.from_dlpack(DEVICE(ramp(*distinct), device)).expand(3, 4, 5)
        assert_same(copied(kernels.copy, tensor, device), expected)

    def test_windows_that_overlap(self, kernels, device):
        windows = sliding_window_view(ramp(9), 4)
        assert_same(copied(kernels.copy, windows, device), windows)

    def test_a_nested_list(self, kernels, device):
        target = zeros(2, 2)
        kernels.copy([[1, 2.5], [3, 4]], target, device=device)
        assert target.tolist() == [[1, 2.5], [3, 4]]

    @pytest.mark.parametrize("shape", [(3, 4), (1, 1), (0, 4), (3, 0), (0, 0)], ids=str)
    def test_it_knows_its_shape(self, kernels, device, shape):
        for source in zeros(*shape), TRANSPOSED(zeros(*shape), device):
            facts = np.full(4, 99, np.uint64)
            kernels.describe(source, facts, device=device)
            assert facts.tolist() == [*shape, np.prod(shape), 0 in shape]

    @pytest.mark.parametrize("layout", ON_DEVICE.values(), ids=ON_DEVICE)
    def test_a_device_array_is_read_where_it_lies_with_no_scratch(self, kernels, device, layout):
        source, buffer = layout.with_buffer(ramp(30, 40), device)
        offsets = fk.zeros((30, 40), np.uint64, device=device)
        with collector_paused():
            fk.empty_cache(device)
            used = fk.memory_info(device).used
            kernels.offsets(buffer, source, offsets)
            assert (fk.memory_info(device).used, fk.memory_info(device).cached) == (used, 0)
        assert_same(buffer.numpy().ravel()[offsets.numpy()], ramp(30, 40))

    @pytest.mark.gpu
    def test_a_cupy_array(self, kernels):
        cupy = pytest.importorskip("cupy")
        source = cupy.asarray(ramp(5, 7)).T[::-2]
        assert_same(copied(kernels.copy, source, "cuda"), ramp(5, 7).T[::-2])


class TestItems:
    @every_cut
    def test_arrays(self, kernels, device, cut):
        pixels = random_values((5, 7, 3), np.uint8)
        for source in pixels, DEVICE(pixels, device):
            assert_same(copied(kernels.copy_pixels, source[cut], device, np.uint8), pixels[cut])

    def test_arrays_with_gaps_between_them(self, kernels, device):
        pixels = random_values((5, 7, 4), np.uint8)
        for source in pixels, DEVICE(pixels, device):
            found = copied(kernels.copy_pixels, source[..., 1:], device, np.uint8)
            assert_same(found, pixels[..., 1:])

    def test_a_host_array_whose_items_are_in_pieces(self, kernels, device):
        pixels = random_values((5, 7, 3), np.uint8)
        grey = np.broadcast_to(pixels[..., :1], pixels.shape)
        for source in pixels[..., ::-1], np.asfortranarray(pixels), grey:
            assert_same(copied(kernels.copy_pixels, source, device, np.uint8), source)

    @pytest.mark.parametrize("layout", [TRANSPOSED, STEPPED], ids=["transposed", "stepped"])
    def test_a_device_array_whose_items_are_in_pieces(self, kernels, device, layout):
        source = layout(np.zeros((5, 7, 3), np.uint8), device)
        with refused(ValueError, "copy_pixels", "source", "contiguous", "copy"):
            copied(kernels.copy_pixels, source, device, np.uint8)

    @every_cut
    def test_structs(self, kernels, device, cut):
        particles = np.array([(i, i / 2) for i in range(35)], PARTICLE).reshape(5, 7)
        for source in particles[cut], particles[cut].T:
            found = copied(kernels.copy_particles, source, device, PARTICLE)
            assert found.tolist() == source.tolist()
        on_device = DEVICE(particles[..., None].view(np.uint8), device)[cut]
        found = copied(kernels.copy_particles, on_device, device, np.uint8)
        assert found.view(PARTICLE)[..., 0].tolist() == particles[cut].tolist()

    @every_cut
    def test_aligned_vectors(self, kernels, device, cut):
        for source in ramp(5, 7, 4), PADDED(ramp(5, 7, 4), device):
            assert_same(copied(kernels.copy_vectors, source[cut], device), ramp(5, 7, 4)[cut])

    @pytest.mark.parametrize("shift", range(4))
    def test_host_arrays_are_brought_into_alignment(self, kernels, device, shift):
        source, target = (ramp(144)[shift:][:140].reshape(5, 7, 4) for _ in range(2))
        kernels.reverse_each_vector(source, target, device=device)
        assert_same(target, source[..., ::-1])
        for view in source, source[::-1], ramp(5, 7, 7)[..., shift : shift + 4]:
            assert_same(copied(kernels.copy_vectors, view, device), view)

    def test_device_arrays_that_are_not_aligned(self, kernels, device):
        shifted = DEVICE(ramp(25), device)[1:].reshape(2, 3, 4)
        for source in shifted, DEVICE(ramp(2, 3, 6), device)[..., :4]:
            assert_same(copied(kernels.copy_vectors, source, device), source.numpy())
        target = DEVICE(zeros(25), device)
        kernels.reverse_each_vector(shifted, target[1:].reshape(6, 4))
        assert target.tolist() == [0, *ramp(25)[1:].reshape(6, 4)[:, ::-1].flat]

    def test_the_stride_of_an_axis_of_length_one_needs_no_alignment(self, kernels, device):
        source = DEVICE(ramp(2, 9), device)[:1, :8].reshape(1, 2, 4)
        assert_same(copied(kernels.copy_vectors, source, device), ramp(1, 2, 4))


class TestMethods:
    @pytest.fixture
    def source(self, device):
        """All that lies just outside it is still inside its buffer."""
        return DEVICE(np.pad(ramp(2, 3, 4), 2), device)[2:-2, 2:-2, 2:-2]

    def test_get(self, kernels, source):
        indices = list(itertools.product([0, 1, 2, 3, 4, 2**32, 2**62, HUGE], repeat=3))
        target, elements = zeros(len(indices)), dict(np.ndenumerate(ramp(2, 3, 4)))
        kernels.get(source, indices, target)
        assert target.tolist() == [elements.get(index, -1) for index in indices]

    @pytest.mark.parametrize("start", [[0, 0, 0], [1, 1, 2], [1, 2, 3]], ids=str)
    def test_neighbour(self, kernels, source, start):
        offsets = np.array(list(itertools.product(OFFSETS, repeat=3)), np.int32)
        target = zeros(len(offsets))
        kernels.neighbour(source, start, offsets, target)
        assert_same(target, ramp(2, 3, 4)[tuple((offsets + start).clip(0, [1, 2, 3]).T)])

    @every_layout
    def test_a_stencil(self, kernels, device, layout):
        values = ramp(4, 5, 7)
        expected = sliding_window_view(np.pad(values, 1, "edge"), (3, 3, 3)).sum((3, 4, 5))
        assert_same(copied(kernels.box_sum, layout(values, device), device), expected)

    def test_neighbour_along_one_axis(self, kernels, source):
        target = zeros(len(OFFSETS))
        kernels.neighbour_in_line(source[1, 2], 2, OFFSETS, target)
        assert_same(target, ramp(2, 3, 4)[1, 2, (np.array(OFFSETS) + 2).clip(0, 3)])

    @pytest.mark.parametrize("start", [[2, 0, 0], [0, 0, 2**32]], ids=str)
    def test_a_neighbour_of_an_index_outside(self, kernels, device, source, start):
        panic = panic_of(kernels.neighbour, source, start, [[-1, 0, 0]], zeros(1), device=device)
        assert_outside(panic, device, start, [2, 3, 4])

    def test_one_of_several_axes_that_32_bits_cannot_count(self, kernels, device):
        longest, target = np.broadcast_to(ramp(3, 1, 1), (3, 2**31 - 1, 1)), zeros(1)
        kernels.neighbour(longest, [1, 2**31 - 2, 0], [[1, 2**31 - 1, 0]], target, device=device)
        assert target.item() == longest[2, 0, 0]
        too_long = np.broadcast_to(ramp(3, 1, 1), (3, 2**31, 1))
        with refused(ValueError, "neighbour", "source", str(2**31 - 1)):
            kernels.neighbour(too_long, [0, 0, 0], [[0, 0, 0]], target, device=device)

    def test_a_lone_axis_may_be_longer(self, kernels, device):
        source, target = np.broadcast_to(np.float32(7), 2**33), zeros(1)
        kernels.neighbour_in_line(source, 2**33 - 1, [1], target, device=device)
        assert target.item() == 7

    @pytest.mark.parametrize("axis", range(3))
    def test_an_empty_view_has_nothing_to_give(self, kernels, device, axis):
        source, target = ramp(2, 3, 4).take([], axis), zeros(1)
        kernels.get(source, [[0, 0, 0]], target, device=device)
        assert target.item() == -1
        panic = panic_of(kernels.neighbour, source, [0, 0, 0], [[0, 0, 0]], target, device=device)
        assert_place(panic, SOURCE, "neighbour(from, offsets[i])")
        assert_outside(panic, device, [0, 0, 0], list(source.shape))

    @pytest.mark.parametrize(
        "index", [[2, 0, 0], [0, 3, 0], [0, 0, 4], [1, HUGE, 0], [0, 0, 2**62]], ids=str
    )
    def test_an_index_outside_any_axis(self, kernels, device, source, index):
        panic = panic_of(kernels.index, source, [[1, 2, 3], index], zeros(2), device=device)
        assert_place(panic, SOURCE, "[indices[i]];")
        assert panic.thread == (1, 0, 0)
        assert_outside(panic, device, index, [2, 3, 4])

    @every_layout
    @pytest.mark.parametrize("dtype", ["uint8", "float32"])
    def test_load_from_every_column(self, kernels, device, layout, dtype):
        # A vector load from a place that is not aligned is a panic on `sim`, and a fault on a GPU.
        for width, lanes in itertools.product([32, 35], [1, 4, 6, 16]):
            values = random_values((3, width), dtype)
            expected = sliding_window_view(values, lanes, axis=1)
            starts, target = list(np.ndindex(expected.shape[:2])), np.zeros(expected.shape, dtype)
            kernels.load(layout(values, device), starts, target, device=device)
            assert_same(target, expected)

    def test_load_along_a_broadcast_axis(self, kernels, device):
        target = zeros(2, 4)
        kernels.load(np.broadcast_to(ramp(2, 1), (2, 8)), [[0, 0], [1, 4]], target, device=device)
        assert target.tolist() == [[1] * 4, [2] * 4]

    @pytest.mark.parametrize(
        ("width", "start"),
        [(8, [0, 5]), (8, [0, 8]), (8, [2, 0]), (8, [0, HUGE - 2]), (3, [0, 0]), (0, [0, 0])],
        ids=str,
    )
    def test_a_load_that_ends_outside(self, kernels, device, width, start):
        panic = panic_of(kernels.load, zeros(2, width), [start], zeros(1, 4), device=device)
        assert_place(panic, SOURCE, "load(starts[i])")
        message = f"4 elements from {start} on are not all inside the shape [2, {width}]"
        axis, size = (0, 2) if start[0] else (1, width)
        on_gpu = f"a load from index {start[axis]} on does not fit the length {size} of axis {axis}"
        assert_message(panic, device, message, on_gpu)

    @every_layout
    def test_row(self, kernels, device, layout):
        source, target = layout(ramp(3, 5), device), zeros(3, 5)
        for row in range(3):
            kernels.copy_row(source, row, target[row], device=device)
        assert_same(target, ramp(3, 5))

    @pytest.mark.parametrize(
        ("row", "length", "place"), [(3, 5, "row(row);"), (HUGE, 0, "row(row);"), (0, 6, "[[i]];")]
    )
    def test_outside_a_row(self, kernels, device, row, length, place):
        panic = panic_of(kernels.copy_row, ramp(3, 5), row, zeros(length), device=device)
        assert_place(panic, SOURCE, place)

    @every_layout
    def test_all_earlier_axes_count_rows(self, kernels, device, layout):
        source, target = layout(ramp(2, 3, 4, 5), device), zeros(24, 5)
        for row in range(24):
            kernels.copy_row_of_stack(source, row, target[row], device=device)
        assert_same(target, ramp(24, 5))

    @pytest.mark.parametrize(("shape", "row"), [((2, 3, 4, 5), 24), ((2, 0, 4, 5), 0)])
    def test_outside_the_rows_of_a_stack(self, kernels, device, shape, row):
        panic = panic_of(kernels.copy_row_of_stack, ramp(*shape), row, zeros(5), device=device)
        assert_place(panic, SOURCE, "View::row(")
        assert_message(panic, device, f"row {row} is out of bounds for {row} rows")

    @pytest.mark.parametrize("shape", [(2, 3, 4), (24, 1, 1), (1, 1, 24), (5, 0, 7)], ids=str)
    def test_new(self, kernels, device, shape):
        target = zeros(*shape)
        kernels.reshape(ramp(*shape).ravel(), shape, target, device=device)
        assert_same(target, ramp(*shape))

    @pytest.mark.parametrize(
        ("size", "shape"),
        # The last two have the right product, if that wraps.
        [(24, [2, 3, 5]), (24, [2, 3, 3]), (0, [2**32, 2**32, 1]), (24, [2**63 + 12, 2, 1])],
        ids=str,
    )
    def test_new_with_another_number_of_elements(self, kernels, device, size, shape):
        panic = panic_of(kernels.reshape, zeros(size), shape, zeros(1, 1, 1), device=device)
        assert_place(panic, SOURCE, "View::new(")
        assert_message(panic, device, f"{size} elements cannot have the shape {shape}", on_gpu=None)


class TestRefusals:
    @pytest.fixture
    def target(self, device):
        """No refused call may have written it."""
        target = fk.zeros((2, 3), np.float32, device=device)
        yield target
        assert_same(target, zeros(2, 3))

    @pytest.mark.parametrize("shape", [(), (6,), (1, 2, 3), (2, 3, 1)], ids=str)
    def test_another_rank(self, kernels, device, target, shape):
        for source in np.ones(shape, np.float32), fk.ones(shape, np.float32, device=device):
            with refused(TypeError, "copy_numbers", "source", "View<f32, 2", "2 axes"):
                kernels.copy_numbers(source, target)

    def test_a_rank_without_an_instance(self, kernels, target):
        with refused(TypeError, "copy", "source", "2, 3, 1, 1, 1", "View<f32, 4"):
            kernels.copy(ramp(2, 3, 1, 1, 1), target)

    def test_another_dtype(self, kernels, target):
        with refused(TypeError, "copy_numbers", "source", "float32", "float64"):
            kernels.copy_numbers(np.ones((2, 3)), target)

    @pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3), (3, 2, 2), (1, 2, 2, 3)], ids=str)
    def test_another_trailing_axis(self, kernels, device, shape):
        source, target = np.zeros(shape, np.uint8), np.zeros((2, 2, 3), np.uint8)
        with refused(TypeError, "copy_pixels", "source", r"ends in \(3", "2 axes"):
            kernels.copy_pixels(source, target, device=device)

    def test_structs_of_another_size(self, kernels, device):
        with refused(TypeError, "copy_particles", "source", "16", "9"):
            copied(kernels.copy_particles, np.zeros((2, 3), "u1,f8"), device, PARTICLE)

    def test_numbers_that_are_not_aligned_on_the_device(self, kernels):
        source = fk.asarray(LAYOUTS["host-misaligned"](ramp(2, 3), "cpu"), device="cpu", copy=False)
        assert_same(copied(kernels.copy_numbers, source, "cpu"), ramp(2, 3))

    @pytest.mark.parametrize("cut", [np.s_[2:], np.s_[:0:-2], np.s_[2::-2, ::-1]], ids=str)
    def test_an_output_that_overlaps_it(self, kernels, device, cut):
        for array in ramp(4, 3), DEVICE(ramp(4, 3), device):
            with refused(ValueError, "copy_numbers", "source", "target", "overlap"):
                kernels.copy_numbers(array[cut], array[2:], device=device)
            assert_same(array, ramp(4, 3))

    def test_an_output_next_to_it_is_no_overlap(self, kernels, device):
        for array in ramp(4, 1), DEVICE(ramp(4, 1), device):
            kernels.copy_numbers(array[1::-1], array[2:], device=device)
            assert array.tolist() == [[1], [2], [2], [1]]

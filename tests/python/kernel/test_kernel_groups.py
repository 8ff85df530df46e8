"""Warp scans, `Groups` and `Scatter`. They share one file of kernels, which is compiled once."""

import functools
import itertools
import re

import numpy as np
import pytest

import ferrokern as fk
from ferrokern.testing import assert_race_free
from support.compare import assert_same
from support.kernels import (
    KERNELS,
    assert_message,
    assert_place,
    function_in,
    launched_ptx,
    panic_of,
    refused,
)

SOURCE = KERNELS / "groups.rs"
IDENTITY = (1, 0)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def compose(first, then):
    (a, b), (c, d) = map(int, first), map(int, then)
    return a * c % 2**32, (b * c + d) % 2**32


def odd_maps(random, count):
    """With an odd factor, a map loses nothing of what came before it."""
    return random.integers(2**32, size=(count, 2), dtype=np.uint32) | np.uint32(1)


class TestScans:
    @pytest.mark.parametrize("mask", [2**32 - 1, 1 << 31, 0xFFFF0001, 0x5A0C_F3D6, 0x0000_FF70])
    @pytest.mark.parametrize("block", [(1, 1), (45, 1), (16, 4)], ids=str)
    def test_in_the_order_of_the_lanes_that_are_there(self, kernels, device, random, mask, block):
        count = block[0] * block[1]
        maps, out = odd_maps(random, count), np.zeros((count, 2, 2), np.uint32)
        expected = out.copy()
        kernels.scans(mask, maps, out, grid=1, block=block, device=device)
        for first in range(0, count, 32):
            before = IDENTITY
            for i in (i for i in range(first, min(first + 32, count)) if mask >> i % 32 & 1):
                expected[i] = compose(before, maps[i]), before
                before = compose(before, maps[i])
        assert_same(out, expected)

    def test_floats_are_added_in_a_fixed_order(self, kernels, device, random):
        x, out = random.standard_normal(96, np.float32), np.empty(96, np.float32)
        kernels.prefix_sums(x, out, device=device)
        for run in 1, 2, 4, 8, 16:
            pairs = x.reshape(-1, 2, run)
            pairs[:, 1] += pairs[:, 0, -1:]
        assert_same(out, x)


def sum_by_lanes(values, lanes):
    padded = np.pad(values, (0, -len(values) % lanes)).reshape(-1, lanes)
    sums = functools.reduce(np.add, padded, np.zeros(lanes, np.float32))
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    return sums[0]


LAUNCHES = [
    {},
    {"block": 32},
    {"grid": 1, "block": 64},
    {"grid": 200, "block": 45},
    {"grid": (2, 1, 2), "block": (5, 7, 2)},
]


class TestGroups:
    @pytest.mark.parametrize("launch", LAUNCHES, ids=str)
    @pytest.mark.parametrize("lanes", [2, 8, 32])
    def test_the_same_bits_everywhere(self, kernels, device, random, lanes, launch):
        x, lengths = random.standard_normal(400, np.float32), [*range(36), 127, 128, 129, 400]
        ranges = [(start, start + n) for n in lengths for start in (0, 400 - n)] + [(900, 3)]
        out = np.full(len(ranges), np.nan, np.float32)
        kernels.sums(np.uint64(ranges), x, out, LANES=lanes, device=device, **launch)
        assert_same(out, np.float32([sum_by_lanes(x[start:end], lanes) for start, end in ranges]))

    def test_no_items(self, kernels, device):
        out = fk.empty(0, "float32", device=device)
        kernels.sums(np.empty((0, 2), np.uint64), np.float32([1]), out, LANES=8, device=device)
        assert out.tolist() == []

    def test_a_reduction_keeps_the_order_of_the_lanes(self, kernels, device, random):
        maps, out = odd_maps(random, 16 * 35), np.zeros((35, 3), np.uint32)
        kernels.in_lane_order(maps, out, device=device)
        composed = [functools.reduce(compose, part) for part in maps.reshape(35, 16, 2)]
        assert out.tolist() == [[a, b, index] for index, (a, b) in enumerate(composed)]

    @pytest.mark.parametrize("width", [1, 7, 37])
    @pytest.mark.parametrize("part", [np.s_[:], np.s_[::-1, ::-1]], ids=["plain", "reversed"])
    def test_an_update_from_two_reductions(self, kernels, device, random, width, part):
        x = random.integers(-99, 99, (13, width)).astype(np.float32)
        x[5, -1] = np.nan
        stored = fk.full(26, 1000, "float32", device=device)
        kernels.add_gaps(fk.asarray(x, device=device)[part], stored[::2])
        expected = np.full(26, 1000, np.float32)
        expected[::2] += (x.max(1, keepdims=True) - x)[part].sum(1)
        np.testing.assert_array_equal(stored.numpy(), expected)

    def test_only_the_indices_of_the_range_are_followed(self, kernels, device, random):
        first = random.integers(50, size=100, dtype=np.uint16)
        second = random.integers(1, 21, 50, np.uint8)
        x, out = random.integers(1000, size=20, dtype=np.uint32), np.zeros(71, np.uint32)
        expected = [0, *itertools.accumulate(x[second[first[:29:-1]] - 1].tolist())]
        first[:30] = 60_000
        kernels.chase(100, first, second, x, out, device=device)
        assert out.tolist() == expected

        first[40] = 50
        panic = panic_of(kernels.chase, 100, first, second, x, out, device=device)
        assert_place(panic, SOURCE, "second[usize")
        assert_message(panic, device, "index out of bounds: the len is 50 but the index is 50")

    def test_the_loads_of_four_iterations_go_out_before_the_first_sum(self, kernels):
        ptx = function_in(launched_ptx(kernels), "chase")
        widths = "".join(re.findall(r"ld\.global\.nc\.[bu](8|16|32)\b", ptx))
        assert "16" * 4 + "8" * 4 + "32" * 4 in widths

    def test_a_panic_in_one_lane_ends_the_others(self, kernels, device):
        zeros, out = np.zeros(7, np.uint32), np.zeros(5, np.uint32)
        panic = panic_of(kernels.until_zero, zeros, out, device=device)
        assert_place(panic, SOURCE, "zeros[k]")

    def test_a_lane_that_leaves_early_is_a_panic(self, kernels, device):
        panic = panic_of(kernels.lose_a_lane, np.zeros(1, np.uint32), device=device)
        assert_place(panic, SOURCE, "sum_of(0..8, |_| 1)")
        assert_message(panic, device, "one of this group's 8 lanes has exited before a reduction")

    def test_a_range_that_is_too_long(self, kernels, device):
        sums, out = functools.partial(kernels.sums, LANES=8), np.zeros(1, np.float32)
        panic = panic_of(sums, np.uint64([[0, 2**31]]), out.copy(), out, device=device)
        assert_message(panic, device, "a range of 2147483648 indices is too long for a group")

    def test_the_body_runs_in_each_lane_and_an_update_in_one(self, kernels, device):
        counts = np.zeros(2, np.uint32)
        kernels.count_lanes(counts, np.zeros(11, np.uint32), device=device)
        assert counts.tolist() == [88, 11]

    @pytest.mark.parametrize(("device", "threads"), [("cpu", 0), ("sim", 7)])
    def test_on_cpu_one_thread_is_a_whole_group(self, kernels, device, threads):
        zeros, out = np.zeros(7, np.uint32), np.zeros(1, np.uint32)
        assert panic_of(kernels.until_zero, zeros, out, device=device).thread == (threads, 0, 0)

    def test_a_block_must_hold_a_group(self, kernels, device):
        out = np.zeros(1, np.uint32)
        with refused(ValueError, "until_zero", "block", "out", "at least 8 threads"):
            kernels.until_zero(out.copy(), out, block=7, device=device)


class TestScatter:
    @pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float32, np.int64])
    @pytest.mark.parametrize("launch", [{}, {"grid": (2, 3), "block": 5}], ids=str)
    def test_the_other_items_keep_their_values(self, kernels, device, random, dtype, launch):
        indices = random.permutation(3001)[:1500].astype(np.uint64)
        values, out = (random.integers(-2, 3, n).astype(dtype) for n in (1500, 3001))
        expected = out.copy()
        expected[indices] = values
        kernels.put(indices, values, out, device=device, **launch)
        assert_same(out, expected)

    def test_one_axis_takes_any_array(self, kernels, device):
        stored = fk.full((2, 4), 9, "int64", device=device)
        kernels.put(np.uint64([3, 0]), np.int64([1, 2]), stored[:, ::-2])
        assert stored.tolist() == [[9, 9, 9, 2], [9, 1, 9, 9]]

    @pytest.mark.parametrize(
        "view", [lambda x: x, lambda x: x[::-2, 1:], lambda x: np.swapaxes(x, 0, 1)]
    )
    def test_one_writer_wins_whole(self, kernels, device, random, view):
        expected = np.full((9, 7, 4), 2**16 - 1, np.uint16)
        stored = fk.asarray(expected.copy(), device=device)
        points = random.integers(1, 5, (50_000 if device != "sim" else 500, 2), np.uint64)
        kernels.plot(points, view(stored))
        winners = view(stored.numpy())[1:5, 1:5, :1]
        view(expected)[1:5, 1:5] = winners
        assert_same(stored, expected)
        assert (
            points[winners.ravel()].tolist() == (np.indices((4, 4)).reshape(2, -1).T + 1).tolist()
        )

    def test_an_item_is_one_store(self, kernels):
        ptx = function_in(launched_ptx(kernels), "plot")
        assert set(re.findall(r"st\.(relaxed)\.sys\.global\.[bu](\d+)", ptx)) >= {("relaxed", "64")}
        assert not re.search(r"st\.\S*[bu]16\b", ptx)

    def test_items_that_are_not_aligned_to_their_size(self, kernels, device):
        for whole in fk.full(17, 9, "uint16", device=device), np.full(17, 9, np.uint16):
            kernels.plot(np.uint64([[0, 0], [1, 1]]), whole[1:].reshape(2, 2, 4), device=device)
            assert whole.tolist() == [9] + [0] * 4 + [9] * 8 + [1] * 4

    def test_a_struct_with_padding(self, kernels, device):
        out = np.zeros(3, np.dtype([("tag", "u1"), ("number", "u2")], align=True))
        kernels.tag_evens(2, out, device=device)
        assert out.tolist() == [(7, 0), (0, 0), (7, 1)]

    def test_each_axis_is_checked(self, kernels, device):
        image = np.zeros((3, 2, 4), np.uint16)
        panic = panic_of(kernels.plot, np.uint64([[0, 2]]), image, device=device)
        assert_place(panic, SOURCE, "set(points[i]")
        on_gpu = "the index 2 is out of bounds for the length 2 of axis 1"
        assert_message(
            panic, device, "the index [0, 2] is out of bounds for the shape [3, 2]", on_gpu
        )

    def test_it_may_not_overlap_an_input(self, kernels, device):
        x = fk.zeros(4, "int64", device=device)
        with refused(ValueError, "put", "out", "overlap", "values"):
            kernels.put(np.uint64([0]), x[:1], x)

    def test_an_output_beside_it_sets_the_grid(self, kernels, device, random):
        forward, inverse = random.permutation(1000).astype(np.uint64), np.zeros(1000, np.uint64)
        kernels.invert(inverse, forward, device=device)
        assert_same(inverse, np.argsort(forward).astype(np.uint64))

    def test_a_kernel_that_reads_its_position_in_another_way_needs_a_grid(self, kernels, device):
        with refused(ValueError, "by_index", "grid` must be given"):
            kernels.by_index(np.zeros(1, np.uint32), device=device)


def test_neither_has_a_data_race(kernels):
    x = np.ones(40, np.float32)
    assert_race_free(kernels.sums, np.uint64([[0, 40]] * 9), x, x[:9], LANES=8, grid=2, block=20)
    assert_race_free(kernels.put, np.zeros(40, np.uint64), x, x[:1])

"""Loops that the link step vectorises or unrolls give the results and panics of the plain loop."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.kernels import KERNELS, assert_message, assert_place, function_in, panic_of

SOURCE = KERNELS / "loops.rs"

# A thread takes vectors only if it has several items, so most launches here are small.
SMALL = {"grid": 2, "block": 32}
LENGTHS = [1, 63, 64, 1024, 1025, 1039, 4099]
every_length = pytest.mark.parametrize("length", LENGTHS)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def bits(shape, dtype=np.uint32, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


class Placed:
    """A copy on the device, `shift` items past an aligned address, between items that must stay."""

    def __init__(self, values, device, shift=0):
        self.padded = np.full((len(values) + 80, *values.shape[1:]), 99, values.dtype)
        self.place = slice(32 + shift, 32 + shift + len(values))
        self.padded[self.place] = values
        self.whole = fk.asarray(self.padded, device=device, copy=True)
        self.array = self.whole[self.place]

    def assert_holds(self, values):
        __tracebackhide__ = True
        self.padded[self.place] = values
        assert_same(self.whole.numpy(), self.padded)


def check(kernel, device, inputs, start, expected, shift=0, **launch):
    __tracebackhide__ = True
    out = Placed(start, device, shift)
    kernel(*inputs, out.array, device=device, **(launch or SMALL))
    out.assert_holds(expected)


class TestResults:
    def test_loops_that_prefetch(self, kernels, device):
        x, totals = bits(1001), np.ones(1001, np.uint32)
        kernels.add_along(x, totals, grid=1, block=96, device=device)
        assert (totals == x + 1).all()
        x, out = bits((9000, 40)), np.zeros((9000, 10, 4), np.uint32)
        kernels.copy_vectors(x, out, device=device)
        assert (out.reshape(x.shape) == x).all()

    @pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
    @pytest.mark.parametrize("shifts", [(0, 0, 0), (1, 0, 0), (3, 2, 0), (0, 0, 1)], ids=str)
    def test_every_width_alignment_and_length(self, kernels, device, dtype, shifts):
        for length in LENGTHS:
            x, y, start = (bits(length, dtype, seed) for seed in range(3))
            inputs = [Placed(x, device, shifts[0]).array, Placed(y, device, shifts[1]).array]
            check(kernels.xor, device, inputs, start, x ^ y, shifts[2])

    @pytest.mark.gpu
    @pytest.mark.parametrize("length", [500_000, 3_000_017, 40_000_003])
    def test_the_default_grid_of_a_large_output(self, kernels, length):
        x, y = bits(length, np.uint8), bits(length + 5, np.uint8, 1)
        check(kernels.xor, "cuda", [x, y], x, x ^ y[:length], block=256)

    def test_a_launch_of_six_axes(self, kernels, device):
        x, y = bits(9001), bits(9001, seed=1)
        check(kernels.xor, device, [x, y], x, x ^ y, grid=(2, 3, 2), block=(5, 3, 2))

    @pytest.mark.parametrize("step", [1, 2, -1])
    def test_a_view_and_the_operators_of_16_bit_floats(self, kernels, device, step):
        import ml_dtypes

        x, y, start = np.random.default_rng(0).normal(size=(3, 2062)).astype(np.float16)
        y, start = y[:1031].astype(ml_dtypes.bfloat16), start[:1031]
        view = fk.asarray(x, device=device)[::step]
        expected = x[::step][:1031] * y.astype(np.float16) + start
        check(kernels.halves, device, [view, y], start, expected)

    @every_length
    def test_narrow_inputs_and_bools_of_any_byte(self, kernels, device, length):
        x, flags = bits(length, np.uint8), bits(length, np.uint8, 1) % 3 * 100
        expected = x * np.uint32(256) + (flags != 0) + np.arange(length, dtype=np.uint32)
        check(kernels.widen, device, [x, flags.view(bool)], bits(length), expected)

    @pytest.mark.parametrize("shift", [0, 1])
    def test_zipped_outputs(self, kernels, device, shift):
        x, a, b, c = bits(1039), bits(1039, seed=1), bits(1039, np.uint16), bits(1039, seed=2)
        outputs = Placed(a, device), Placed(b, device, shift), Placed(c, device)
        kernels.zipped(x, *(output.array for output in outputs), device=device, **SMALL)
        for output, expected in zip(outputs, [c ^ x, a.astype(np.uint16), b], strict=True):
            output.assert_holds(expected)

    @pytest.mark.parametrize("lengths", [(1039, 70), (70, 1039)], ids=str)
    def test_two_loops(self, kernels, device, lengths):
        x, a, b = bits(1039), np.zeros(lengths[0], np.uint32), np.zeros(lengths[1], np.uint8)
        kernels.one_after_another(x, a, b, device=device, **SMALL)
        assert_same(a, x[: len(a)])
        assert_same(b, x[: len(b)].astype(np.uint8))

    @every_length
    def test_neighbours(self, kernels, device, length):
        x, start = bits(length), bits(length, seed=1)
        expected = start.copy()
        expected[1:-1] = x[:-2] ^ x[1:-1] << 1 ^ x[2:] << 2
        check(kernels.neighbours, device, [x], start, expected)

    def test_items_that_are_not_written_stay(self, kernels, device):
        x, start = bits(4099), bits(4099, seed=1)
        check(kernels.keep_odd, device, [x], start, np.where(x % 2, x, start))

    @pytest.mark.parametrize("known", [0, 500, 509, 2000])
    @pytest.mark.parametrize("is_given", [False, True])
    def test_inputs_that_end_early_or_are_absent(self, kernels, device, known, is_given):
        x, y = bits(known, np.uint16), bits(1039, np.uint16, 1)
        expected = np.append(x, np.ones(1039, np.uint16))[:1039] ^ (y if is_given else 2)
        check(kernels.join, device, [x, y if is_given else None], y, expected)

    @pytest.mark.parametrize("last", [1038, 1039, 1042])
    def test_backwards(self, kernels, device, last):
        x = bits(1043, np.uint16)
        check(kernels.reverse_from, device, [x, last], x[:1039], x[last::-1][:1039])

    def test_a_gather(self, kernels, device):
        table, indices = bits(77), bits(1039) % 77
        check(kernels.gather, device, [table, indices], indices, table[indices])

    @pytest.mark.parametrize("width", [16, 20, 40, 41, 2048])
    def test_quotients_and_remainders(self, kernels, device, width):
        across, down, i = bits(width, np.uint16), bits(300, np.uint16, 1), np.arange(4099)
        expected = across[i % width] ^ down[i // width] ^ across[i % 16]
        check(kernels.broadcast, device, [across, down], ~expected, expected)

    @pytest.mark.parametrize("shift", [0, 1])
    def test_items_of_three_bytes(self, kernels, device, shift):
        x = bits((4099, 3), np.uint8)
        check(kernels.swap_channels, device, [Placed(x, device, shift).array], x, x[:, ::-1])

    def test_a_part_of_each_item(self, kernels, device):
        x, start = bits((1039, 2)), bits((1039, 2), seed=1)
        expected = np.stack([start[:, 0], x[:, 0] ^ x[:, 1]], axis=1)
        check(kernels.second_field, device, [x], start, expected)

    @pytest.mark.parametrize("limit", [0, 513, 1024, 5000])
    def test_a_break_and_a_running_total(self, kernels, device, limit):
        x, out, total = bits(1039), np.zeros(1039, np.uint32), np.zeros(1, np.uint32)
        kernels.copy_and_total(x, limit, out, total, device=device, **SMALL)
        assert_same(out, np.where(np.arange(1039) < limit, x, 0))
        assert total[0] == x[:limit].sum(dtype=np.uint32)

    @pytest.mark.parametrize("count", [0, 513, 1024, 5000])
    def test_a_break_before_anything_else(self, kernels, device, count):
        x, start = bits(2051, np.uint8), bits(2051, np.uint8, 1)
        expected = np.where(np.arange(2051) < count, x, start)
        check(kernels.leading_items, device, [x, count], start, expected)

    @pytest.mark.parametrize("field", range(6))
    def test_a_field_that_the_launch_chooses(self, kernels, device, field):
        x, start = bits(1024), bits((1024, 6), seed=1)
        expected = np.where(np.arange(6) == field, x[:, None], start)
        check(kernels.chosen_field, device, [x, field], start, expected)

    @pytest.mark.parametrize("field", [0, 4, 6, 6 << 40])
    def test_such_a_field_in_rows(self, kernels, device, field):
        start, columns = bits((9, 512, 6)), np.arange(512, dtype=np.uint32)[:, None]
        expected = np.where(np.arange(6) == field, start ^ columns, start)
        check(kernels.chosen_field_of_rows, device, [field], start, expected)

    @pytest.mark.parametrize("label", [6, 7, 8])
    def test_an_equality_that_only_some_items_reach(self, kernels, device, label):
        x, start, j = bits(1039), bits(1039, seed=1), np.arange(1, 1040)
        expected = np.where(j % 4 == 0, x ^ (j + 3 == label), start)
        check(kernels.marks_a_label, device, [x, 1, label], start, expected)

    def test_copies_within_an_item(self, kernels, device):
        x, start = bits(1039, np.uint8), bits((1039, 12), np.uint8, 1)
        expected = start[:, [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 11]]
        expected[:, :5] = x[:, None]
        check(kernels.moves_in_items, device, [x], start, expected)
        start = bits((1039, 7), np.uint8)
        check(kernels.shifts_items, device, [], start, start[:, [0, 1, 0, 1, 2, 3, 4]])

    def test_loads_that_overlap_in_part(self, kernels, device):
        x = bits(3 * 1039 + 1, np.uint8)
        expected = np.ndarray(1039, np.uint32, x, strides=3)
        check(kernels.staggered_words, device, [x], ~expected, expected)

    def test_a_slot_that_outlives_its_iteration(self, kernels, device):
        x = bits(1039)
        check(kernels.late, device, [x], ~x, x)

    def test_a_kernel_that_reads_its_position_gets_single_items(self, kernels, device):
        x = bits(1039)
        check(kernels.with_position, device, [x], x, x ^ np.arange(1039, dtype=np.uint32) % 64)

    def test_a_kernel_that_shuffles_gets_single_items(self, kernels, device):
        x = bits(1039)
        expected = x.copy()
        expected[:64] = x[64 + np.minimum(np.arange(64) + 1, np.arange(64) | 31)]
        check(kernels.with_shuffle, device, [x], ~x, expected)

    @pytest.mark.parametrize("name", ["sparse_sums", "sparse_sums_of_slices"])
    def test_inner_loops_of_every_length_keep_their_order(self, kernels, device, name):
        starts, columns, x = sparse()
        expected = np.zeros(len(starts) - 1, np.uint32)
        for row, own in enumerate(np.split(columns, starts[1:-1])):
            powers = (3 ** np.arange(len(own))[::-1]).astype(np.uint32)
            expected[row] = (x[own] * powers).sum(dtype=np.uint32)
        check(getattr(kernels, name), device, [starts, columns, x], ~expected, expected)

    @pytest.mark.parametrize("width", [1, 7, 8, 33, 100, 256, 1001, 4100])
    @pytest.mark.parametrize("launch", [{}, SMALL], ids=str)
    def test_the_items_of_rows(self, kernels, device, width, launch):
        x, out = bits((19, width), np.uint16), bits((19, width), np.uint16, 1)
        bias = bits(width, np.uint16, 2)
        expected = out ^ x ^ bias ^ np.arange(width, dtype=np.uint16)
        kernels.add_to_rows(x, bias, out, device=device, **launch)
        assert_same(out, expected)

    @pytest.mark.parametrize("width", [7, 256, 1001])
    def test_two_passes_over_rows(self, kernels, device, width):
        a, b, start = bits(width), bits(width, seed=1), bits((19, width), seed=2)
        check(kernels.two_passes, device, [a, b], start, (start ^ a) * b)


def sparse():
    starts = np.cumsum([0, *range(14), *range(14, -1, -1)], dtype=np.uint32)
    return starts, (bits(starts[-1]) % 50).astype(np.int32), bits(50, seed=1)


class TestPanics:
    """One item is bad, at each place in a vector or in a group of iterations."""

    @pytest.mark.parametrize("length", [1021, 1022, 1023, 1024])
    def test_an_input_that_is_one_item_short(self, kernels, device, length):
        x, y = bits(length), bits(length - 1)
        panic = panic_of(kernels.xor, x, y, x.copy(), device=device, **SMALL)
        assert_place(panic, SOURCE, "y[i];")
        assert_out_of_bounds(panic, device, length - 1, length - 1)

    @pytest.mark.parametrize("bad", [512, 513, 514, 515])
    def test_a_gather(self, kernels, device, bad):
        indices = bits(1039) % 77
        indices[bad] = 1000 + bad
        panic = panic_of(kernels.gather, bits(77), indices, bits(1039), device=device, **SMALL)
        assert_place(panic, SOURCE, "table[indices")
        assert_out_of_bounds(panic, device, 77, 1000 + bad)

    @pytest.mark.parametrize("entry", range(5))
    def test_a_column_of_a_sparse_row(self, kernels, device, entry):
        starts, columns, x = sparse()
        columns[starts[13] + entry] = -1
        out = bits(len(starts) - 1)
        panic = panic_of(kernels.sparse_sums, starts, columns, x, out, device=device)
        assert_place(panic, SOURCE, "x[column as usize]")
        assert_out_of_bounds(panic, device, 50, 2**64 - 1)

    @pytest.mark.parametrize("entry", range(5))
    def test_a_sparse_row_that_is_cut_short(self, kernels, device, entry):
        starts, columns, x = sparse()
        length, out = int(starts[13]) + entry, bits(14)
        panic = panic_of(kernels.sparse_sums, starts, columns[:length], x, out, device=device)
        assert_place(panic, SOURCE, "columns[entry]")
        assert_out_of_bounds(panic, device, length, length)

    @pytest.mark.parametrize("start", [-1, -2, -3, -4])
    def test_an_index_that_wraps_back_into_bounds(self, kernels, device, start):
        panic = panic_of(kernels.sums_from, bits(50), start, 10, bits(1), device=device)
        assert_place(panic, SOURCE, "x[at]);")
        assert_out_of_bounds(panic, device, 50, 2**64 + start)


def assert_out_of_bounds(panic, device, length, index):
    message = f"index out of bounds: the len is {length} but the index is {index}"
    assert_message(panic, device, message)


class TestCode:
    @pytest.fixture
    def ptx(self, kernels):
        return kernels.xor.ptx

    @pytest.mark.parametrize(
        ("symbol", "lanes"),
        {
            "xor_u8": 16,
            "xor_u16": 8,
            "xor_u32": 4,
            "xor_u64": 2,
            "halves": 8,
            "widen": 4,
            "zipped": 4,
            "one_after_another": 4,
            "neighbours": 4,
            "keep_odd": 4,
            "join": 8,
            "reverse_from": 8,
            "gather": 4,
            "broadcast": 8,
            "swap_channels": 16,
            "second_field": 2,
            "copy_and_total": 4,
            "leading_items": 16,
            "staggered_words": 4,
            "moves_in_items": 4,
            "shifts_items": None,
            "chosen_field": None,
            "late": None,
            "with_position": None,
            "with_shuffle": None,
            "sparse_sums": None,
        }.items(),
    )
    def test_what_is_vectorised(self, ptx, symbol, lanes):
        header = re.findall(rf"// kernel {symbol}\n(.*?)// (?=kernel|end)", ptx, re.DOTALL)[-1]
        code = function_in(ptx, symbol)
        assert re.findall(r"// lanes (\d+)", header) == ([str(lanes)] if lanes else [])
        assert bool(re.search(r"st\.global\.(v4\.b32|v2\.b64)", code)) == bool(lanes)
        assert ".local" not in code

    @pytest.mark.parametrize("symbol", ["add_to_rows", "two_passes"])
    def test_the_items_of_a_row_are_vectorised(self, ptx, symbol):
        assert re.search(r"st\.global\.(v4\.b32|v2\.b64)", function_in(ptx, symbol))

    @pytest.mark.parametrize(
        ("symbol", "prefetches"),
        {"add_along": True, "copy_vectors": True, "add_anywhere": False, "xor_u32": False}.items(),
    )
    def test_what_prefetches(self, ptx, symbol, prefetches):
        assert ("prefetch.global" in function_in(ptx, symbol)) == prefetches

    def test_a_field_that_the_launch_chooses_is_stored_alone(self, ptx):
        assert not re.search(r"st\.global\.v", function_in(ptx, "chosen_field_of_rows"))

    @pytest.mark.parametrize("symbol", ["sparse_sums", "sparse_sums_of_slices"])
    def test_four_gathers_go_out_with_no_check_between_them(self, ptx, symbol):
        stretches = re.split(r"\bbra\b", function_in(ptx, symbol))
        assert [stretch.count("ld.global.nc") for stretch in stretches].count(4) == 2

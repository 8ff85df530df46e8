"""`Rows`, `Row` and `PerRow`. The values are small whole numbers, so every sum is exact."""

import re
from itertools import combinations

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import FLOATS, random_values, small_integers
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
from support.layouts import DEVICE, LAYOUTS, SHIFTED, TRANSPOSED
from support.races import collector_paused

SOURCE = KERNELS / "rows.rs"
WIDTHS = [0, 1, 3, 4, 5, 8, 9, 31, 128, 515, 1024, 4097]


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def peaked(shape, dtype):
    """Each row has its largest value once, somewhere, and neighbouring rows have different ones."""
    values = small_integers(shape, dtype)
    if values.size:
        rows = values.reshape(-1, shape[-1])
        columns = np.random.default_rng(1).integers(shape[-1], size=len(rows))
        rows[np.arange(len(rows)), columns] = 3 + np.arange(len(rows)) % 5
    return values


def results_for(values):
    return [np.full(shape, 77, values.dtype) for shape in (values.shape, *[values.shape[:-1]] * 2)]


@np.errstate(invalid="ignore")
def assert_lowered(values, out, sums, tops):
    __tracebackhide__ = True
    wide = values.astype(np.float64)
    top = wide.max(-1, initial=-np.inf)
    for found, exact in (sums, wide.sum(-1)), (tops, top), (out, wide - top[..., None]):
        assert_same(found, np.asarray(exact).astype(values.dtype), signed_zeros=False)


def check_lower(kernels, values, device, layout=DEVICE, **launch):
    results = results_for(values)
    kernels.lower(layout(values, device), *results, device=device, **launch)
    assert_lowered(values, *results)


def check_in_place(kernels, values, device, **launch):
    out, (_, sums, tops) = values.copy(), results_for(values)
    kernels.lower_in_place(out, sums, tops, device=device, **launch)
    assert_lowered(values, out, sums, tops)


class TestReductions:
    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    @pytest.mark.parametrize("width", WIDTHS)
    def test_one_kernel_for_every_float_and_width(self, kernels, device, dtype, width):
        check_lower(kernels, peaked((3, width), dtype), device)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
    def test_every_width_around_the_packs_of_a_small_block(self, kernels, device, dtype):
        for width in range(1, 140):
            check_lower(kernels, peaked((2, width), dtype), device, block=2)

    @pytest.mark.parametrize("width", WIDTHS)
    def test_by_iterating(self, kernels, device, width):
        check_in_place(kernels, peaked((3, width), np.float32), device)

    @every_shape
    def test_any_launch(self, kernels, device, grid, block):
        for shape in (2, 5), (5, 1100):
            check_lower(kernels, peaked(shape, np.float16), device, grid=grid, block=block)
            check_in_place(kernels, peaked(shape, np.float32), device, grid=grid, block=block)

    @pytest.mark.parametrize("block", [1, 31, 33, 100, 1000])
    def test_a_block_alone(self, kernels, device, block):
        check_lower(kernels, peaked((2, 4100), np.float32), device, block=block)

    @pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
    @pytest.mark.parametrize("dtype", ["float16", "float32"])
    def test_an_input_in_any_layout(self, kernels, device, layout, dtype):
        check_lower(kernels, peaked((3, 208), dtype), device, layout, block=3)

    @pytest.mark.parametrize("shift", [1, 2, 4, 8])
    def test_rows_at_any_address_leave_their_neighbours_alone(self, kernels, device, shift):
        values = peaked((3, 72), np.float16)
        buffer = fk.zeros(values.size + 2 * shift, np.float16, device=device)
        out, (_, sums, tops) = buffer[shift:-shift].reshape(3, 72), results_for(values)
        kernels.lower(values, out, sums, tops, block=2)
        assert_lowered(values, out, sums, tops)
        assert buffer[:shift].tolist() == buffer[-shift:].tolist() == [0] * shift

    @pytest.mark.parametrize("shape", [(9,), (2, 3, 37), (2, 1, 2, 5), (0, 5), (2, 0, 5)], ids=str)
    def test_a_row_runs_along_the_last_axis_of_any_rank(self, kernels, device, shape):
        check_in_place(kernels, peaked(shape, np.float32), device)

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_a_nan_in_any_column_spoils_its_row_and_no_other(self, kernels, device, dtype):
        values = peaked((14, 270), dtype)
        values[np.arange(0, 14, 2), [0, 1, 8, 127, 128, 256, 269]] = np.nan
        check_lower(kernels, values, device, block=40)
        check_in_place(kernels, values.astype(np.float32), device, block=40)

    def test_infinities_and_rows_below_zero(self, kernels, device):
        values = np.float32([[-np.inf] * 3, [1, np.inf, 2], [np.inf, -np.inf, 0], [-3, -2, -5]])
        check_lower(kernels, values, device)
        check_in_place(kernels, values, device)

    def test_16_bit_floats_are_summed_as_float32(self, kernels, device):
        check_lower(kernels, np.ones((1, 4096), np.float16), device, block=1)

    @pytest.mark.parametrize("block", [1, 40, 256])
    def test_fold_and_reduce_reach_every_thread(self, kernels, device, block):
        values, out = random_values((4, 1003), np.int32) % 300, np.zeros((4, 1003), np.uint32)
        columns = np.arange(1003, dtype=np.uint32)
        kernels.spread_argmin(values, columns, out, block=block, device=device)
        assert out.tolist() == [[column] * 1003 for column in values.argmin(1)]

    @pytest.mark.parametrize("shifted", [None, 0, 1, 2, 3])
    def test_four_inputs_of_which_one_is_not_aligned(self, kernels, device, shifted):
        kinds = [((1, 100), "f4"), (100, "u1"), (100, "f8"), ((100, 2), "i2")]
        inputs = [small_integers(*kind, seed) for seed, kind in enumerate(kinds)]
        arrays = [
            (SHIFTED if i == shifted else DEVICE)(values.ravel(), device).reshape(values.shape)
            for i, values in enumerate(inputs)
        ]
        (x, scales, shifts, pairs), out = inputs, np.zeros((1, 100))
        kernels.combine(*arrays, out, block=3)
        terms = x * scales + shifts
        assert_same(out, terms.sum() + terms + pairs[:, 0] - pairs[:, 1], signed_zeros=False)

    @pytest.mark.parametrize("width", [1, 4, 7, 64, 67])
    def test_items_that_are_arrays(self, kernels, device, width):
        pixels = random_values((5, width, 3), np.uint8)
        out = np.zeros_like(pixels)
        kernels.copy_pixels(pixels, out, block=2, device=device)
        assert_same(out, pixels)

    def test_no_scratch_memory_is_used(self, kernels, device):
        values = peaked((3, 515), np.float32)
        arrays = [TRANSPOSED(values, device), *(DEVICE(x, device) for x in results_for(values))]
        with collector_paused():
            fk.empty_cache(device)
            used = fk.memory_info(device).used
            kernels.lower(*arrays)
            assert (fk.memory_info(device).used, fk.memory_info(device).cached) == (used, 0)
        assert_lowered(values, *arrays[1:])

    @pytest.mark.parametrize("launch", [{}, {"grid": 2, "block": 70}], ids=str)
    def test_sums_that_round_do_not_depend_on_the_order_of_threads(self, kernels, launch):
        values = random_values((3, 1100), np.float32)
        out, sums, tops = results_for(values)
        fk.testing.assert_race_free(kernels.lower, values, out, sums, tops, **launch)
        fk.testing.assert_race_free(kernels.lower_in_place, values, sums, tops, **launch)


class TestTeams:
    @pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
    @pytest.mark.parametrize("width", [1, 2, 7, 8, 12, 33, 100, 256, 513, 1001, 1032, 2500])
    def test_many_short_rows(self, kernels, device, dtype, width):
        check_lower(kernels, peaked((67, width), dtype), device)

    @pytest.mark.parametrize("width", [5, 100, 1001])
    @pytest.mark.parametrize("launch", [{}, {"grid": 2}, {"grid": (1, 2, 3)}], ids=str)
    def test_any_grid(self, kernels, device, width, launch):
        check_lower(kernels, peaked((131, width), "float32"), device, **launch)
        check_in_place(kernels, peaked((131, width), "float32"), device, **launch)

    @pytest.mark.parametrize("width", [32_768, 50_257])
    def test_rows_that_outgrow_the_registers(self, kernels, device, width):
        check_lower(kernels, peaked((3, width), "float32"), device)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
    def test_heads_and_tails_have_one_owner_and_meet_a_slice(self, kernels, device, dtype):
        for width in [*range(1, 34), 100, 254, 1001, 2500]:
            values, shifts = small_integers((9, width), dtype), small_integers(width, dtype, 1)
            out = np.full_like(values, 77)
            kernels.shift_rows(values, shifts, out, device=device)
            assert_same(out, values + shifts, signed_zeros=False)

    @pytest.mark.parametrize("dtype", ["uint16", "uint32"])
    def test_fold_and_fill_keep_the_order_of_columns(self, kernels, device, dtype):
        for width in [*range(1, 34), 100, 254, 1001, 2500]:
            out = np.zeros((9, width), dtype)
            kernels.number_columns(out, device=device)
            assert (out == np.arange(width)).all(), width

    @pytest.mark.parametrize("offset", [1, 2, 4])
    def test_a_slice_may_start_anywhere_in_a_vector(self, kernels, device, offset):
        for width in 64, 67, 70, 300:
            values = small_integers((9, width), "bfloat16")
            padded = np.arange(offset + width).astype(values.dtype)
            out, shifts = np.full_like(values, 77), DEVICE(padded, device)[offset:]
            kernels.shift_rows(values, shifts, out)
            assert_same(out, values + padded[offset:], signed_zeros=False)

    def test_a_reduction_takes_each_item_of_a_head_and_a_tail_once(self, kernels, device):
        for width in [*range(1, 26), *range(57, 64), 135]:
            # Each column has the only 1 in eight rows running, whose heads have every length.
            values = np.eye(width, dtype=np.float16).repeat(8, axis=0)
            check_lower(kernels, values, device)

    @pytest.mark.gpu
    @pytest.mark.parametrize("width", [3, 8, 33, 100, 254, 1001, 4096, 12_289, 32_768, 70_001])
    def test_the_compile_for_a_large_launch_gives_the_same_bits(self, kernels, width):
        values = random_values((2**21 // width + 40, width), "bfloat16")
        shifts = small_integers(width, "bfloat16")

        def results(values):
            out, shifted, parts = values.copy(), values.copy(), np.empty((len(values), 2), "f4")
            kernels.online(values, out, parts, device="cuda")
            kernels.shift_rows(values, shifts, shifted, device="cuda")
            return out, parts, shifted

        for of_all, of_few in zip(results(values), results(values[:9]), strict=True):
            assert_same(of_all[:9], of_few)
        assert_same(results(values)[2], values + shifts, signed_zeros=False)

    @pytest.mark.parametrize(
        ("width", "on_a_gpu", "on_cpu"),
        [(4, 1, 1), (8, 2, 1), (64, 4, 2), (100, 8, 4), (512, 32, 16)],
    )
    def test_the_teams_of_a_warp_may_take_different_paths(
        self, kernels, device, width, on_a_gpu, on_cpu
    ):
        threads = on_cpu if device == "cpu" else on_a_gpu
        skip, out = np.arange(70) % 3 == 1, np.zeros((70, width), np.uint32)
        kernels.count_threads(skip, out, device=device)
        assert (out == np.where(skip, 0, threads)[:, None]).all()

    def test_a_block_that_is_given_shares_each_row(self, kernels, device):
        out = np.zeros((70, 8), np.uint32)
        kernels.count_threads(np.zeros(70, bool), out, device=device, block=(8, 6))
        assert (out == 48).all()

    def test_so_does_that_of_a_kernel_with_a_barrier(self, kernels, device):
        out = np.zeros((70, 8), np.uint32)
        kernels.count_threads_at_a_barrier(out, device=device)
        assert (out == 32).all()


@pytest.mark.gpu
def test_the_largest_block_fits_however_many_registers_a_kernel_would_like(kernels, capsys):
    values = peaked((3, 9000), "float64")
    out, parts = np.empty_like(values), np.empty((3, 2))
    kernels.online.report(values, out, parts, device="cuda", block=32)
    assert int(re.search(r"registers +(\d+)", capsys.readouterr().out)[1]) > 64
    kernels.online(values, out, parts, device="cuda", block=1024)
    assert (parts[:, 0] == values.max(1)).all()
    assert (out == values + np.arange(9000) % 7).all()


class TestOnlineSoftmax:
    def run(self, kernels, device, values):
        wide = np.float64 if values.dtype == np.float64 else np.float32
        out, parts = np.empty_like(values), np.empty((len(values), 2), wide)
        kernels.online(values, out, parts, device=device)
        return out, *parts.T

    @pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
    @pytest.mark.parametrize("width", [1, 9, 100, 1001, 9000])
    def test_it_matches_two_passes_and_fill_sees_its_column(self, kernels, device, dtype, width):
        values = peaked((11, width), dtype)
        out, tops, sums = self.run(kernels, device, values)
        wide = values.astype(np.float64)
        assert (tops == wide.max(1)).all()
        np.testing.assert_allclose(sums, np.exp(wide - tops[:, None]).sum(1), rtol=4e-6)
        assert (out == wide + np.arange(width) % 7).all()

    def test_masked_columns_and_nans(self, kernels, device):
        values = np.full((3, 1001), -np.inf, "bfloat16")
        values[0, 900], values[2, 500] = -300, np.nan
        _, tops, sums = self.run(kernels, device, values)
        np.testing.assert_array_equal([tops, sums], [[-300, -np.inf, np.nan], [1, 0, np.nan]])


class TestShapes:
    @pytest.mark.parametrize(
        ("shape", "count"), [((5,), 1), ((3, 5), 3), ((2, 3, 1), 6), ((3, 0), 3)], ids=str
    )
    def test_rows_know_theirs(self, kernels, device, shape, count):
        facts, width = np.zeros((count, 5), np.uint64), shape[-1]
        kernels.describe(zeros(*shape), facts, device=device)
        assert facts.tolist() == [[count, width, i, width, width == 0] for i in range(count)]

    def test_structs_of_one_byte_keep_their_rows(self, kernels, device):
        facts = np.zeros((3, 5), np.uint64)
        kernels.describe_flags(np.zeros((3, 7), [("is_set", "u1")]), facts, device=device)
        assert facts.tolist() == [[3, 7, i, 7, False] for i in range(3)]


class TestOwners:
    @every_shape
    @pytest.mark.parametrize(("dtype", "pack"), [("uint8", 8), ("uint32", 4)])
    def test_each_element_has_one_however_threads_write(
        self, kernels, device, grid, block, dtype, pack
    ):
        blocks, threads = np.prod(grid), np.prod(block)
        rows, columns = np.arange(26)[:, None], np.arange(1101)
        expected = rows % blocks * threads + columns // pack % threads + 1
        launch = {"grid": grid, "block": block, "device": device}
        for ways in [0], [1], [2], [2, 0, 1]:
            out, signatures = np.zeros(expected.shape, dtype), np.zeros(expected.shape, np.uint32)
            kernels.sign(ways, columns.astype(np.uint64), out, signatures, **launch)
            assert_same(signatures, expected.astype(np.uint32))
            assert (out == 1).all()

    @every_shape
    def test_the_first_thread_of_a_rows_block_writes_its_value(self, kernels, device, grid, block):
        rows, winners = [np.zeros((26, 3), np.uint8), np.zeros((26, 0))], np.ones(26, np.uint32)
        kernels.offer(*rows, winners, grid=grid, block=block, device=device)
        assert winners.tolist() == (np.arange(26) % np.prod(grid) * np.prod(block)).tolist()

    @pytest.mark.parametrize("device", ["cpu", "sim"])
    def test_threads_that_disagree_on_a_reduction(self, kernels, device):
        panic = panic_of(kernels.disagree, zeros(1, 4), block=64, device=device)
        assert "barrier" in panic.message
        assert panic.message.count(f"{SOURCE.name}:") == 2


class TestPanics:
    @pytest.mark.parametrize("lengths", [(7, 8), (8, 7), (8, 9), (0, 0)], ids=str)
    @pytest.mark.parametrize(
        ("which", "method"), list(enumerate(["sum_of", "max_of", "fold", "fill"]))
    )
    def test_an_input_of_another_length(self, kernels, device, lengths, which, method):
        inputs = [zeros(length) for length in lengths]
        panic = panic_of(kernels.read_with, which, *inputs, zeros(2, 8), device=device)
        assert_place(panic, SOURCE, f"{method}(both")
        assert_message(panic, device, "an input does not have the row's 8 elements")

    @pytest.mark.parametrize("width", [7, 9])
    def test_a_view_of_another_width(self, kernels, device, width):
        panic = panic_of(kernels.lower, zeros(2, width), *results_for(zeros(2, 8)), device=device)
        assert_place(panic, SOURCE, "sum_of(x, T::widen)")

    @pytest.mark.parametrize("count", [0, 2, 4])
    def test_another_number_of_values_than_rows(self, kernels, device, count):
        buffer = fk.zeros(4, np.float32, device=device)
        arguments = ramp(3, 8), zeros(3, 8), buffer[:count], zeros(3)
        panic = panic_of(kernels.lower, *arguments, device=device)
        assert_place(panic, SOURCE, "set(&row, T::narrow(sum))")
        assert_message(panic, device, f"there are 3 rows, but {count} values for them")
        assert buffer.tolist() == [0] * 4


class TestRefusals:
    def test_an_array_without_axes(self, kernels, device):
        with refused(TypeError, "lower_in_place", "out", "Rows<f32", "at least 1 axis"):
            kernels.lower_in_place(zeros(), zeros(1), zeros(1), device=device)

    @pytest.mark.parametrize("shape", [(2, 5, 4), (3,)], ids=str)
    def test_another_trailing_axis(self, kernels, device, shape):
        source, out = np.zeros((2, 5, 3), np.uint8), np.zeros(shape, np.uint8)
        with refused(TypeError, "copy_pixels", "out", r"ends in \(3"):
            kernels.copy_pixels(source, out, device=device)

    def test_values_of_another_dtype(self, kernels, device):
        with refused(TypeError, "lower_in_place", "tops", "PerRow<f32", "float64"):
            kernels.lower_in_place(zeros(2, 2), zeros(2), np.zeros(2), device=device)

    @pytest.mark.parametrize(("position", "name"), [(0, "out"), (1, "sums")])
    def test_what_cannot_be_written(self, kernels, device, position, name):
        arguments = results_for(zeros(2, 2))
        original = arguments[position]
        original.flags.writeable = False
        for given, error, why in [
            (original, ValueError, "read-only"),
            (original.tolist(), TypeError, "list"),
            (DEVICE(original, device)[::-1], ValueError, "contiguous"),
        ]:
            arguments[position] = given
            with refused(error, "lower_in_place", name, why):
                kernels.lower_in_place(*arguments, device=device)

    @pytest.mark.parametrize("pair", list(combinations(["x", "out", "sums", "tops"], 2)), ids=str)
    def test_arguments_that_overlap(self, kernels, device, pair):
        array = DEVICE(ramp(8, 1), device)
        arguments = {"x": array[:2], "out": array[2:4], "sums": array[4:6], "tops": array[6:]}
        arguments[pair[1]] = arguments[pair[0]]
        with refused(ValueError, "lower", *pair, "overlap"):
            kernels.lower(*arguments.values())
        assert_same(array, ramp(8, 1))


class TestWithoutRows:
    @pytest.mark.parametrize("width", WIDTHS)
    def test_the_values_set_the_grid(self, kernels, device, width):
        source, sums = small_integers((5, width), np.dtype("float32")), zeros(5) + 77
        kernels.totals(source, sums, device=device)
        assert_same(sums, source.sum(axis=1))

    @every_shape
    def test_any_launch(self, kernels, device, grid, block):
        source, sums = small_integers((7, 515), np.dtype("float32")), zeros(7) + 77
        kernels.totals(source, sums, grid=grid, block=block, device=device)
        assert_same(sums, source.sum(axis=1))

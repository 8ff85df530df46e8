"""NumPy arrays that go through a device piece by piece, and so need not fit it.

Under `LIMIT` a piece is 4 KiB. The arrays are larger than the limit, so a call that took one whole
would raise.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk
from support.closures import checked_sum, digits, divide, fused, least_negated, norm2
from support.compare import assert_kind, assert_same
from support.devices import on_gpu_kernels
from support.dtypes import DTYPES, random_values, small_integers
from support.layouts import DEVICE, LAYOUTS, STEPPED, TRANSPOSED
from support.oracle import REDUCTIONS, SEARCHES, check_elementwise, check_reduction
from support.races import laps

LIMIT, PIECE = 64 << 10, 4 << 10
HOST_LAYOUTS = [name for name in LAYOUTS if name.startswith("host")]

# Of float32, each is more than twice the limit, and no piece's length divides it.
SHAPES = {
    "flat": (35_001,),
    "short rows": (501, 67),
    "rows longer than a piece": (2, 7, 2500),
    "many axes": (3, 1, 5, 7, 11, 31),
}
MATRIX = SHAPES["short rows"]


def under_the_limit(tests):
    return on_gpu_kernels(pytest.mark.environment(FERROKERN_MEMORY_LIMIT=LIMIT)(tests))


def used(device):
    """Pieces that are not dense are gathered on `cpu`."""
    for each in (device, "cpu"):
        fk.empty_cache(each)
    return fk.memory_info(device).used, fk.memory_info("cpu").used


@contextlib.contextmanager
def room_for(size, device):
    filler = fk.empty(LIMIT - used(device)[0] - size, np.uint8, device=device)
    yield
    del filler


@under_the_limit
class TestElementwise:
    @pytest.mark.parametrize("shape", SHAPES)
    def test_inputs_in_every_layout(self, device, shape):
        a, b = (random_values(SHAPES[shape], "float32", seed) for seed in (1, 2))
        for layout in HOST_LAYOUTS:
            result = fk.subtract(LAYOUTS[layout](a, device), b, device=device)
            assert_kind(result, [a, b], device)
            assert_same(result, a - b)

    @pytest.mark.parametrize("layout", HOST_LAYOUTS)
    def test_out_in_every_layout_and_in_place(self, device, layout):
        layout, (a, b) = LAYOUTS[layout], random_values((2, 3, 170, 67), "float32")
        out, buffer = layout.with_buffer(np.full_like(a, np.nan), device)
        assert fk.subtract(a, b, out=out, device=device) is out
        assert_same(buffer, layout.with_buffer(a - b, device)[1])
        fk.multiply(out, out, out=out, device=device)
        assert_same(buffer, layout.with_buffer((a - b) * (a - b), device)[1])

    @pytest.mark.parametrize(
        "shapes",
        [
            (MATRIX, (67,)),
            (MATRIX, (501, 1)),
            ((501, 1), (67,)),
            ((3, 1), (20_001,)),
            ((20_001, 1), (3,)),
            ((5, 1, 1500), (1, 6, 1)),
            (MATRIX, (1, 1)),
        ],
        ids=str,
    )
    def test_broadcasting(self, device, shapes):
        a, b = (random_values(shape, "float32", seed) for seed, shape in enumerate(shapes))
        assert_same(fk.subtract(a, b, device=device), a - b)
        assert_same(fk.subtract(*np.broadcast_arrays(b, a), device=device), b - a)

    def test_scalars(self, device):
        x = random_values(MATRIX, "float32")
        for scalar in (3, 0.5, np.float64(0.1), np.array(7, np.int8)):
            assert_same(fk.subtract(scalar, x, device=device), scalar - x)
        assert_same(fk.add(2, 0.5, out=x, device=device), np.full_like(x, 2.5))

    def test_an_input_that_overlaps_itself(self, device):
        windows = np.lib.stride_tricks.sliding_window_view(np.arange(3000), 7)
        assert_same(fk.square(windows, device=device), windows**2)

    @pytest.mark.parametrize(
        ("name", "dtypes", "out_dtype"),
        [
            ("add", ["int8", "float64"], "float64"),
            ("multiply", ["uint8", "int8"], "int16"),
            ("divide", ["int8", "bool"], "float64"),
            ("add", ["bfloat16", "bfloat16"], "float64"),
            ("subtract", ["float64", "float32"], "float16"),
            ("maximum", ["bool", "bool"], "bool"),
        ],
        ids=str,
    )
    def test_mixed_dtypes(self, device, name, dtypes, out_dtype):
        a, b = (random_values(LIMIT + 77, dtype, seed) for seed, dtype in enumerate(dtypes))
        out = getattr(fk, name)(a, b, out=np.zeros(a.shape, out_dtype), device=device)
        with np.errstate(all="ignore"):
            assert_same(out, getattr(np, name)(a, b).astype(out_dtype))

    @pytest.mark.parametrize("layout", [DEVICE, TRANSPOSED, STEPPED], ids=["C", "F", "stepped"])
    def test_a_device_array_beside_a_host_one(self, device, layout):
        small, large = random_values((120, 67), "int8"), random_values((3, 120, 67), "float64")
        out = fk.subtract(layout(small, device), large, out=np.zeros_like(large))
        assert_same(out, small - large)

    @pytest.mark.parametrize("layout", ["device", "device-transposed", "device-shifted"])
    def test_a_device_out(self, device, layout):
        layout, (a, b) = LAYOUTS[layout], random_values((2, 250, 67), "float64")
        out, buffer = layout.with_buffer(np.full(a.shape, np.nan, np.float16), device)
        fk.subtract(a, b, out=out)
        fk.add(out, a, out=out)
        expected = ((a - b).astype(np.float16) + a).astype(np.float16)
        found, out, buffer = buffer.numpy(), None, None
        assert_same(found, layout.with_buffer(expected, device)[1])

    def test_a_conversion_on_the_way_to_the_device(self, device):
        values = random_values((250, 67), "float64")
        for host in (values, values.T, values[::-1]):
            assert_same(fk.asarray(host, np.float16, device=device), host.astype(np.float16))

    @pytest.mark.parametrize("size", [100, 190], ids=["under the limit", "over the limit"])
    def test_out_may_overlap_an_input(self, device, size):
        for views in [
            lambda x: (x.ravel()[:-1], x.ravel()[1:]),
            lambda x: (x.ravel()[1:], x.ravel()[:-1]),
            lambda x: (x[:-20], x[20:]),
            lambda x: (x[::-1], x),
            lambda x: (x.T, x),
            lambda x: (x[0], x),
            lambda x: (x[0, :1], x),
        ]:
            found, expected = (random_values((size, size), "float32") for _ in range(2))
            (source, out), (their_source, their_out) = views(found), views(expected)
            fk.subtract(source, out, out=out, device=device)
            np.subtract(their_source, their_out, out=their_out)
            assert_same(found, expected)

    def test_a_device_out_may_overlap_an_input(self, device):
        values, host = small_integers(20_001, "int16"), small_integers(20_000, "int64", 1)
        x = fk.asarray(values, device=device)
        fk.add(x[:-1], host, out=x[1:])
        values[1:] = values[:-1] + host
        assert_same(x, values)

    def test_closures(self, device):
        a, b = random_values(MATRIX, "float32", 1), random_values(MATRIX[::-1], "float32", 2).T
        expected = np.maximum(a * b + 2, 0)
        assert_same(fused(a, b, 2, out=a, device=device), expected, signed_zeros=False)

        operands = np.random.default_rng(0).integers(0, 10, (8, *MATRIX), np.int32)
        expected = sum(x * 10**place for place, x in enumerate(operands[::-1]))
        assert_same(digits(*operands, device=device), expected)

    @pytest.mark.parametrize("zeros", [0, 20_000, -1, slice(None)], ids=str)
    def test_a_panic_is_reported_and_the_next_call_works(self, device, zeros):
        a, before = np.arange(35_001, dtype=np.int32), used(device)
        b = np.full_like(a, 3)
        b[zeros] = 0
        with pytest.raises(fk.KernelPanic):
            divide(a, b, device=device)
        assert used(device) == before
        assert_same(divide(a, 3, device=device), a // 3)


@under_the_limit
class TestReductions:
    @pytest.mark.parametrize("name", REDUCTIONS)
    def test_every_reduction(self, device, name):
        x = random_values(SHAPES["flat"], "float32")
        result = getattr(fk, name)(x, device=device)
        assert_kind(result, [x], device)
        check_reduction(name, result, x)

    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_every_dtype(self, device, dtype):
        x = random_values(LIMIT // dtype.itemsize + 3, dtype)
        for name in ("mean", "argmin"):
            check_reduction(name, getattr(fk, name)(x, device=device), x)

    @pytest.mark.parametrize("layout", HOST_LAYOUTS[1:])
    def test_every_layout(self, device, layout):
        values = random_values((2, 5, 1901), "int32")
        x = LAYOUTS[layout](values, device)
        for name in ("sum", "argmax"):
            check_reduction(name, getattr(fk, name)(x, device=device), values)

    def test_a_broadcast_input(self, device):
        values = random_values(5001, "int32")
        for x in np.broadcast_to(values, (2, 5001)), np.broadcast_to(values[:, None], (5001, 2)):
            for name in ("sum", "argmax"):
                check_reduction(name, getattr(fk, name)(x, device=device), x)

    @pytest.mark.parametrize("layout", ["host", "host-fortran", "host-reversed"])
    @pytest.mark.parametrize(
        ("name", "winner"), [("argmax", 1), ("argmin", -1), ("argmin", np.nan)]
    )
    def test_the_first_index_breaks_ties_between_pieces(self, device, name, winner, layout):
        values = np.zeros((130, 131), np.float32)
        values[[40, 40, 41, 90, 129], [100, 130, 0, 3, 130]] = winner
        assert getattr(fk, name)(LAYOUTS[layout](values, device), device=device) == 40 * 131 + 100

    @pytest.mark.parametrize("name", REDUCTIONS)
    def test_a_nan_that_is_alone_in_the_last_piece_wins(self, device, name):
        x = random_values(LIMIT // 8 + 1, "float64")
        x[[0, 1, -1]] = 1e300, -1e300, np.nan
        check_reduction(name, getattr(fk, name)(x, device=device), x)

    @pytest.mark.parametrize("name", SEARCHES)
    def test_an_idle_block_does_not_win(self, device, name):
        # The last piece has work for one thread, and every value is the worst that there is.
        x = np.full(LIMIT // 8 + 1, -np.inf if name == "argmax" else np.inf)
        assert getattr(fk, name)(x, device=device) == 0

    @pytest.mark.parametrize(
        ("name", "shape", "axis", "keepdims"),
        [
            ("sum", (90, 101), None, True),
            ("max", (90, 101), (1, 0), False),
            ("mean", (1, 9001), 1, False),
            ("argmax", (9001, 1), 0, False),
            ("argmin", (1, 9001, 1), -2, True),
        ],
        ids=str,
    )
    def test_axes_that_leave_one_result(self, device, name, shape, axis, keepdims):
        x = random_values(shape, "float64")
        result = getattr(fk, name)(x, axis, keepdims=keepdims, device=device)
        check_reduction(name, result, x, axis, keepdims)

    def test_a_wider_out_gets_a_wider_sum(self, device):
        x = np.full(LIMIT // 2 + 1, 3, np.float16)
        assert fk.sum(x, out=np.zeros((), np.float32), device=device) == 3 * x.size

    def test_out_on_the_device_or_inside_the_input(self, device):
        x = small_integers(9001, "float64")
        total = x.sum()
        assert_same(
            fk.sum(x, out=fk.zeros(3, np.float32, device=device)[1, ...]), np.float32(total)
        )
        fk.sum(x, keepdims=True, out=x[5:6], device=device)
        assert x[5] == total

    def test_closures(self, device):
        x = small_integers((130, 131), "float64").T[::-1]
        assert_same(norm2(x, device=device), np.sum(x * x))
        x = -1 - np.abs(random_values(LIMIT // 4 + 1, "float32"))
        assert_same(least_negated(x, device=device), np.min(-x))

    @pytest.mark.parametrize("negatives", [0, -1, slice(None)], ids=str)
    def test_a_panic_is_reported_and_the_next_call_works(self, device, negatives):
        x, before = np.ones(17_001, np.int32), used(device)
        x[negatives] = -1
        with pytest.raises(fk.KernelPanic):
            checked_sum(x, device=device)
        assert used(device) == before
        assert checked_sum(x * x, device=device) == x.size

    def test_a_sum_has_the_same_bits_each_time_and_on_sim(self, device):
        x = random_values(17_001, "float64")
        sums = [fk.sum(x, device=device) for _ in range(20 if device == "cuda" else 1)]
        with room_for(5 * PIECE, device):
            sums.append(fk.sum(x, device=device))
        assert set(sums) == {fk.sum(x, device="sim")}


@under_the_limit
class TestMemory:
    def test_nothing_is_held_afterwards(self, device):
        x, before = random_values(MATRIX, "float32"), used(device)
        with pytest.raises(MemoryError):
            fk.asarray(x, device=device)
        for call in (fk.negative, fk.max):
            call(x[::-1, ::2], device=device)
            info = fk.memory_info(device)
            assert info.used + info.cached <= info.limit == LIMIT
            assert used(device) == before

    @pytest.mark.parametrize("case", ["in place", "converted", "shifted", "sum"])
    def test_too_little_room_leaves_out_untouched(self, device, case):
        x, untouched = small_integers((90, 67), "float32", 1), small_integers((90, 67), "float64")
        call = {
            "in place": lambda lib, out, **where: lib.add(x, out, out=out, **where),
            "converted": lambda lib, out, **where: lib.add(x, x[::-1], out=out[::-1], **where),
            "shifted": lambda lib, out, **where: lib.add(x[1:], out[:-1], out=out[1:], **where),
            "sum": lambda lib, out, **where: lib.sum(x, out=out[0, 0, ...], **where),
        }[case]
        expected, out, before = untouched.copy(), untouched.copy(), used(device)
        call(np, expected)
        for room in range(0, 6 * PIECE, 512):
            with room_for(room, device), contextlib.suppress(MemoryError):
                call(fk, out, device=device)
                break
            assert_same(out, untouched)
            assert used(device) == before
        assert room > 0
        assert_same(out, expected, signed_zeros=False)


# 2 MiB pieces of float32, more of them than there are threads to take them.
FULL_SIZE = (40 * (2 << 20) // 4 // 1001, 1001)


@pytest.mark.gpu
class TestAtFullSize:
    @pytest.mark.parametrize("layout", HOST_LAYOUTS)
    def test_every_layout(self, layout):
        a, b = (small_integers(FULL_SIZE, "float32", seed) for seed in (1, 2))
        a[[9000, 20_000], [700, 3]] = 3
        x = LAYOUTS[layout](a, "cuda")
        assert fk.sum(x, device="cuda") == a.sum(dtype=np.float64)
        assert fk.argmax(x, device="cuda") == 9000 * 1001 + 700
        assert_same(fk.subtract(x, b, device="cuda"), a - b)
        assert_same(fk.add(x, b[0], out=x, device="cuda"), a + b[0])

    @pytest.mark.environment(FERROKERN_MEMORY_LIMIT=64 << 20)
    def test_arrays_of_several_times_the_limit(self):
        a, b = (small_integers((50 << 20) + 3, "float32", seed) for seed in (1, 2))
        check_elementwise("multiply", fk.multiply(a, b, device="cuda"), a, b)
        assert fk.sum(a, device="cuda") == a.sum(dtype=np.float64)
        assert used("cuda") == (0, 0)

    def test_a_sum_has_the_same_bits_each_time_and_on_sim(self):
        x = random_values(5_000_001, "float64")
        assert {fk.sum(x, device="cuda") for _ in range(20)} == {fk.sum(x, device="sim")}

    def test_several_threads_at_once(self):
        def work(seed):
            x = small_integers(FULL_SIZE, "int32", seed)
            with fk.Stream("cuda") if seed % 2 else contextlib.nullcontext():
                for _ in range(3):
                    assert_same(fk.add(x, seed, device="cuda"), x + seed)
                    assert fk.sum(x, device="cuda") == x.sum()

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))

    def test_a_panic_in_every_piece_is_reported_once(self):
        x = np.full(FULL_SIZE, -1, np.int32)
        for call in lambda: divide(x, 0, device="cuda"), lambda: checked_sum(x, device="cuda"):
            with pytest.raises(fk.KernelPanic):
                call()
            assert_same(divide(x, -1, device="cuda"), -x)

    @pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same stream", "another stream"])
    def test_pieces_wait_for_the_work_that_fills_a_device_operand(self, is_elsewhere):
        host, writer = np.ones(FULL_SIZE, np.float32), fk.Stream("cuda")
        reader = fk.Stream("cuda") if is_elsewhere else writer
        for lap in laps():
            row, out = fk.zeros(1001, np.float32, device="cuda"), np.zeros_like(host)
            with lap.stalled(writer.handle, host_waits=True):
                with writer:
                    row += lap.value
                with reader:
                    fk.add(host, row, out=out)
                assert out.min() == out.max() == lap.value + 1

    def test_a_device_out_is_written_in_its_streams_order(self):
        host, stream = np.ones(FULL_SIZE, np.float32), fk.Stream("cuda")
        for lap in laps():
            out = fk.zeros((), np.float32, device="cuda")
            with lap.stalled(stream.handle, host_waits=True), stream:
                out += lap.value
                earlier = out.copy()
                later = fk.max(host, out=out) + lap.value
            assert (earlier.item(), later.item()) == (lap.value, lap.value + 1)

"""The device library, against NumPy and Python's integers."""

import math
import random
import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same, assert_within, widened
from support.dtypes import BFLOAT16, FLOATS, random_values, small_integers, special_values
from support.kernels import KERNELS, function_in, launched_ptx, refused
from support.rounding import doubles_around_ties, integers_around_ties

pytestmark = pytest.mark.usefixtures("numpy_does_not_warn")

every_precision = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
every_half = pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)

EXACT = {
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": lambda x: np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x),
    "round_ties_even": np.rint,
    "fract": lambda x: x - np.trunc(x),
}
APPROXIMATE = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "exp": np.exp,
    "exp2": np.exp2,
    "exp_m1": np.expm1,
    "ln": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "ln_1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": np.vectorize(math.erf),
    "powi(3)": lambda x: x**3,
    "powi(-2)": lambda x: x**-2,
    "sin_cos.0": np.sin,
    "sin_cos.1": np.cos,
    "log(3)": lambda x: np.log(x) / np.log(np.longdouble(3)),
}
# Python's own are not exact enough to judge a float64 by. The Rust tests measure these in full.
SPECIAL = {"erfc": math.erfc, "tgamma": math.gamma, "lgamma": math.lgamma}
# The kernel `unary` knows a function by its position here.
UNARY = [*EXACT, *APPROXIMATE]


@pytest.fixture(scope="module")
def arithmetic():
    return fk.load(KERNELS / "math.rs")


@pytest.fixture(scope="module")
def cooperation():
    return fk.load(KERNELS / "cooperation.rs")


def samples(dtype):
    """Special values, ties, values near one, and values of many sizes."""
    sizes = np.geomspace(1e-12, 1e12, 101)
    parts = [
        special_values(dtype),
        np.arange(-4, 4, 0.25),
        random_values(500, dtype),
        sizes,
        -sizes,
    ]
    return np.concatenate(parts).astype(dtype)


def pairs(dtype):
    """Every pair of special values, and some ordinary pairs."""
    specials = np.reshape(np.meshgrid(special_values(dtype), special_values(dtype)), (2, -1))
    return np.hstack([specials, [samples(dtype), random_values(samples(dtype).size, dtype, 1)]])


def assert_close(actual, exact, dtype):
    """Within a few units in the last place, or of underflow."""
    __tracebackhide__ = True
    info = np.finfo(dtype)
    assert_within(actual, exact, dtype, 4 * info.eps * np.maximum(np.abs(exact), info.tiny))


class TestFloats:
    @every_precision
    @pytest.mark.parametrize("name", UNARY)
    def test_functions_of_one_value(self, arithmetic, device, name, dtype):
        x = samples(dtype)
        out = np.zeros_like(x)
        arithmetic.unary(UNARY.index(name), x, out, device=device)
        if name in EXACT:
            assert_same(out, EXACT[name](x))
        else:
            assert_close(out, APPROXIMATE[name](widened(x)), dtype)

    @every_precision
    @pytest.mark.parametrize("name", SPECIAL)
    def test_special_functions(self, arithmetic, device, name, dtype):
        x = np.arange(-30.3, 30, 0.25, dtype=dtype)
        out = np.zeros_like(x)
        arithmetic.unary(len(UNARY) + list(SPECIAL).index(name), x, out, device=device)
        expected = np.vectorize(SPECIAL[name])(x.astype(np.float64))
        floor = 1 if name == "lgamma" else np.finfo(dtype).tiny
        allowed = 12 * np.finfo(dtype).eps * np.maximum(np.abs(expected), floor)
        assert_within(out, expected, dtype, allowed)

    @every_precision
    def test_a_named_type_gives_the_bits_of_a_generic_one(self, arithmetic, device, dtype):
        x, y = pairs(dtype)
        found, expected = np.zeros((2, x.size, 22), dtype)
        on_named = arithmetic.on_f32 if dtype == np.float32 else arithmetic.on_f64
        on_named(x, y, found, device=device)
        arithmetic.on_generic(x, y, expected, device=device)
        assert_same(found, expected)

    @every_precision
    def test_functions_of_two_values(self, arithmetic, device, dtype):
        x, y = pairs(dtype)
        out = np.zeros((x.size, 6), dtype)
        arithmetic.binary(x, y, out, device=device)
        for column, function in enumerate([np.power, np.arctan2, np.hypot]):
            assert_close(out[:, column], function(widened(x), widened(y)), dtype)
        assert_same(out[:, 3], np.copysign(x, y))
        assert_same(out[:, 4:].T, [np.maximum(x, y), np.minimum(x, y)], signed_zeros=False)

    def test_the_functions_need_no_stack_and_no_call(self, arithmetic):
        for name in "on_f32", "on_f64":
            body = function_in(launched_ptx(arithmetic), name)
            assert "fma.rn" in body
            assert not re.search(r"\.local|\bcall\b", body)

    def test_maximum_propagates_nan_and_max_skips_it(self, arithmetic, device):
        x, y = pairs(np.dtype(np.float32))
        out = np.zeros((x.size, 4), np.float32)
        arithmetic.extremes(x, y, out, device=device)
        expected = [function(x, y) for function in (np.maximum, np.minimum, np.fmax, np.fmin)]
        assert_same(out.T, expected, signed_zeros=False)

    @every_precision
    def test_only_mul_add_rounds_once(self, arithmetic, device, dtype):
        eps, out = float(np.finfo(dtype).eps), np.ones(2, dtype)
        arithmetic.fused_and_not(1 + eps, 1 - eps, -1, out, device=device)
        assert out.tolist() == [-eps * eps, 0]

    @every_precision
    def test_fast_variants(self, arithmetic, device, dtype):
        x, y = np.linspace([0.01, -50], [3, -0.5], 500, dtype=dtype).T
        out = np.zeros((x.size, 8), dtype)
        arithmetic.fast(x, y, out, device=device)
        x, y = widened(x), widened(y)
        exact = np.array([np.exp(x), 2**x, np.log(x), np.sin(x), np.cos(x), 1 / np.sqrt(x), x / y])
        if device == "cuda" and dtype == np.float32:
            assert_within(out.T[:7], exact, dtype, 2e-6 * np.maximum(np.abs(exact), 1))
            assert_within(out.T[7], np.tanh(x), dtype, 2**-11 * np.tanh(x))
        else:
            assert_close(out.T, np.vstack([exact, np.tanh(x)]), dtype)

    @every_precision
    def test_the_remainder_is_exact(self, arithmetic, device, dtype):
        x, y = pairs(dtype)
        out = np.zeros_like(x)
        arithmetic.remainder(x, y, out, device=device)
        assert_same(out, np.fmod(x, y))


class TestHalves:
    @every_half
    def test_every_value_widens(self, arithmetic, device, dtype):
        x, out = np.arange(2**16, dtype=np.uint16).view(dtype), np.zeros(2**16, np.float32)
        arithmetic.widen(x, out, device=device)
        assert_same(out, x.astype(np.float32))

    @every_half
    def test_narrowing_rounds_ties_to_even(self, arithmetic, device, dtype):
        low = np.arange(0, 2**16 - 1, 7, dtype=np.uint16)
        below, above = (bits.view(dtype).astype(np.float32) for bits in (low, low + 1))
        ties = below / 2 + above / 2
        near_ties = [np.nextafter(ties, below), np.nextafter(ties, above)]
        x = np.concatenate([below, ties, *near_ties, samples(np.dtype(np.float32))])
        out = np.zeros(x.size, dtype)
        arithmetic.narrow(x, out, device=device)
        assert_same(out, x.astype(dtype))

    @pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
    def test_wider_numbers_are_rounded_once(self, arithmetic, device, dtype):
        cases = [
            doubles_around_ties(dtype),
            *(integers_around_ties(x, dtype) for x in ("i8", "u8")),
        ]
        values, nearest = ([np.resize(case[i], 1000) for case in cases] for i in range(2))
        out = np.zeros((1000, 3), dtype)
        arithmetic.narrow_wide(*values, out, device=device)
        assert_same(out, np.stack(nearest, axis=1))

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_generic_code_computes_in_the_accumulator(self, arithmetic, device, dtype):
        x, y = random_values((2, 500), dtype)
        out = np.zeros_like(x)
        arithmetic.square_plus(x, y, out, device=device)
        x, y = np.array([x, y], np.float64 if dtype == np.float64 else np.float32)
        assert_same(out, (x * x + y).astype(dtype))


def to_wide(numbers):
    return np.array([list((n % 2**128).to_bytes(16, "little")) for n in numbers], np.uint8)


def from_wide(rows):
    """Each row holds two pairs of 128-bit integers, whose bytes are the last axis."""
    return [[int.from_bytes(number, "little") for number in row] for row in rows]


def signed(number):
    return number - 2**128 * (number >= 2**127)


def wide_integers(seed):
    """One of every length, negative too, and the limits."""
    rng = random.Random(seed)
    numbers = [rng.getrandbits(bits) | 1 << bits for bits in range(127)]
    numbers += [2**128 - n for n in numbers] + [2**64 - 1, 2**64, 2**127 - 1, 2**127 + 1]
    return rng.sample(numbers, len(numbers))


def nearest_single(number):
    """Going through a float64 would round twice."""
    unit = 1 << max(abs(number).bit_length() - 24, 0)
    units, rest = divmod(number, unit)
    return float(np.float32(float(unit * (units + (2 * rest + units % 2 > unit)))))


def saturated(value, low, high):
    return 0 if math.isnan(value) else int(min(max(value, low), high)) % 2**128


class TestWideIntegers:
    def test_division(self, arithmetic, device):
        def results(x, y):
            size = abs(signed(x)) // abs(signed(y))
            quotient = size if (signed(x) < 0) == (signed(y) < 0) else -size
            return [x // y, x % y, quotient % 2**128, (x - quotient * y) % 2**128]

        xs, ys = wide_integers(0), wide_integers(1)
        out = np.zeros((len(xs), 4, 16), np.uint8)
        arithmetic.divide_wide(to_wide(xs), to_wide(ys), out, device=device)
        assert from_wide(out) == list(map(results, xs, ys))

    def test_to_floats(self, arithmetic, device):
        ties = [
            (2**bits + odd << 70) + rest for bits in (24, 53) for odd in (1, 3) for rest in (0, 1)
        ]
        numbers = [0, 2**127, *ties, *wide_integers(0)]
        out = np.zeros((len(numbers), 4))
        arithmetic.wide_to_float(to_wide(numbers), out, device=device)
        assert out.tolist() == [
            [float(n), float(signed(n)), nearest_single(n), nearest_single(signed(n))]
            for n in numbers
        ]

    def test_from_floats_truncates_and_saturates(self, arithmetic, device):
        sizes = np.concatenate([np.geomspace(0.1, 1e40, 100), 2.0 ** np.array([63, 64, 127, 128])])
        doubles = np.concatenate([special_values(np.dtype(np.float64)), sizes, -sizes])
        singles = doubles.astype(np.float32)
        out = np.zeros((doubles.size, 4, 16), np.uint8)
        arithmetic.float_to_wide(doubles, singles, out, device=device)
        ranges = [(0, 2**128 - 1), (-(2**127), 2**127 - 1)]
        assert from_wide(out) == [
            [saturated(value, *limits) for value in both for limits in ranges]
            for both in zip(doubles.tolist(), singles.tolist(), strict=True)
        ]


STAYING = {
    "all": lambda thread: thread >= 0,
    "the-first-few": lambda thread: thread < 21,
    "all-but-the-first": lambda thread: thread > 0,
    "every-third": lambda thread: thread % 3 == 2,
    "odd-warps": lambda thread: thread // 32 % 2 == 1,
    "the-last": lambda thread: thread == thread.max(),
}


class TestReductions:
    @pytest.mark.parametrize("scope", ["warp", "block"])
    @pytest.mark.parametrize("staying", STAYING.values(), ids=STAYING)
    def test_any_block_and_any_threads_that_stay(self, cooperation, device, scope, staying):
        for block in 1, 7, 32, 33, 100, 1024, (5, 3, 7):
            threads = np.prod(block)
            # All negative, so that a zero from an absent thread shows in the maximum.
            values = np.random.default_rng(0).integers(-(2**40), 0, (2, threads))
            stays = np.tile(staying(np.arange(threads)), (2, 1))
            out, expected = np.zeros((2, 2, threads, 2), np.int64)
            kernel = getattr(cooperation, f"{scope}_reductions")
            kernel(values, stays, out, grid=2, block=block, device=device)

            group = np.arange(threads) // (32 if scope == "warp" else threads)
            for number in np.unique(group[stays[0]]):
                members = stays[0] & (group == number)
                expected[:, members, 0] = values[:, members].sum(1, keepdims=True)
                expected[:, members, 1] = values[:, members].max(1, keepdims=True)
            assert_same(out, expected)

    def test_one_after_another(self, cooperation, device):
        out = np.zeros(3 * 200, np.uint32)
        cooperation.repeated_block_sums(20, out, grid=3, block=200, device=device)
        assert (out == np.bitwise_xor.outer(np.arange(20), np.arange(200)).sum()).all()

    @every_precision
    def test_a_float_sum_has_the_same_bits_in_every_thread_and_block(
        self, cooperation, device, dtype
    ):
        values = np.tile(random_values(333, dtype), (8, 1))
        out = np.zeros_like(values)
        cooperation.float_block_sum(values, out, grid=8, block=333, device=device)
        assert np.unique(out).size == 1
        bound = 16 * np.finfo(dtype).eps * np.abs(values[0]).sum()
        assert abs(out[0, 0] - widened(values[0]).sum()) <= bound

    def test_pairs(self, cooperation, device):
        values, out = random_values((4, 150), np.float32), np.zeros((4, 150), np.uint32)
        cooperation.block_argmax(values, out, grid=4, block=150, device=device)
        assert (out == values.argmax(1, keepdims=True)).all()


def test_exchanges_in_a_warp(cooperation, device):
    values, out = random_values((3, 32), np.uint64), np.zeros((3, 32, 6), np.uint64)
    cooperation.exchanges(values, out, grid=1, block=(16, 6), device=device)
    lane = np.arange(32, dtype=np.uint64)
    assert (out[..., 0] == lane).all()
    assert (out[..., 1] == (values % 2 << lane).sum(1, keepdims=True)).all()
    sources = [[7, i - 2 * (i >= 2), i + 2 * (i < 30), i ^ 9] for i in range(32)]
    assert_same(out[..., 2:], values[:, sources])


class TestAtomics:
    @pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
    def test_integers(self, cooperation, device, dtype):
        values, limits = random_values(5000, dtype), np.iinfo(dtype)
        cells = np.array([0, 0, limits.min, limits.max, 0, 1], dtype)
        getattr(cooperation, f"atomics_{dtype}")(values, cells, grid=8, device=device)
        total, product = values.sum(dtype=dtype), (values | 1).prod(dtype=dtype)
        expected = [
            total,
            -total,
            values.max(),
            values.min(),
            np.bitwise_xor.reduce(values),
            product,
        ]
        assert_same(cells, np.array(expected, dtype))

    def test_floats(self, cooperation, device):
        values = small_integers(5000, np.float32) + 0.25
        singles, doubles = np.zeros(2, np.float32), np.full(2, 2.0**40)
        cooperation.float_atomics(values, singles, doubles, grid=8, device=device)
        assert singles.tolist() == (doubles - 2**40).tolist() == [values.sum(), -values.sum()]

    def test_swaps_lose_no_float(self, cooperation, device):
        single, double, out = np.float32([-1]), np.float64([-1]), np.zeros((3000, 2))
        cooperation.swap_floats(single, double, out, device=device)
        for cell, old_values in zip([single, double], out.T, strict=True):
            assert sorted([*old_values, cell.item()]) == list(range(-1, 3000))

    def test_arrays_of_floats_take_a_trailing_axis(self, cooperation, device):
        points, labels = small_integers((3, 2000), np.float32).T, random_values(2000, np.uint8) % 5
        points[7, 1], points[8, 2] = np.nan, np.inf
        sums, expected = np.ones((2, 5, 3), np.float32)
        np.add.at(expected, labels, points)
        cooperation.sum_by_label(points, labels, sums, grid=3, device=device)
        assert_same(sums, expected, signed_zeros=False)

    def test_arrays_of_floats_are_checked_like_outputs(self, cooperation, device):
        points = fk.ones((1, 3), np.float32, device=device)
        for sums, error, why in [
            (np.zeros((3, 2), np.float32), TypeError, r"ends in \(3"),
            (np.zeros((1, 3)), TypeError, "float64"),
            (np.broadcast_to(np.float32(0), (1, 3)), ValueError, "read-only"),
            (points, ValueError, "overlap"),
        ]:
            with refused(error, "sum_by_label", "sums", why):
                cooperation.sum_by_label(points, [0], sums, grid=1)
        assert points.tolist() == [[1, 1, 1]]

    def test_each_thread_sees_another_old_value(self, cooperation, device):
        following, tickets = np.zeros(1, np.uint32), np.zeros(5000, np.uint32)
        cooperation.take_tickets(following, tickets, device=device)
        assert [*sorted(tickets.tolist()), following.item()] == list(range(5001))

    def test_in_shared_memory(self, cooperation, device):
        values, out = small_integers((6, 100), np.float32), np.zeros((6, 100), np.float32)
        cooperation.sum_by_shared_atomic(
            values, out, grid=6, block=100, shared_bytes=4, device=device
        )
        assert (out == values.sum(1, keepdims=True)).all()


class TestMemory:
    def test_each_block_has_its_own_shared_static(self, cooperation, device):
        values, out = random_values((200, 96), np.float64), np.zeros((200, 96))
        cooperation.reverse_in_static_shared(values, out, grid=200, block=96, device=device)
        assert_same(out, values[:, ::-1])

    @pytest.mark.parametrize("dtype", ["uint8", "float64"])
    def test_each_block_has_its_own_dynamic_shared_memory(self, cooperation, device, dtype):
        values, out = random_values((50, 70), dtype), np.zeros((50, 70), dtype)
        launch = {"grid": 50, "block": 70, "shared_bytes": values[0].nbytes, "device": device}
        cooperation.reverse_in_dynamic_shared(values, out, **launch)
        assert_same(out, values[:, ::-1])

    @pytest.mark.gpu
    def test_a_shared_static_counts_towards_a_gpus_limit(self, cooperation):
        with pytest.raises(ValueError, match=r"reverse_in_static_shared.*shared"):
            cooperation.reverse_in_static_shared(
                np.zeros(96), np.zeros(96), block=96, shared_bytes=227 * 1024, device="cuda"
            )

    def test_vector_loads_and_stores(self, cooperation, device):
        values = random_values((300, 4), np.float32)
        target = fk.zeros(values.shape, np.float32, device=device)
        cooperation.reverse_each_four(fk.asarray(values, device=device), target, 300, grid=1)
        assert_same(target, values[:, ::-1])

    def test_the_heap(self, cooperation, device):
        rows, out = random_values((300, 9), np.int32), np.zeros(300, np.int32)
        cooperation.median_on_the_heap(rows, out, device=device)
        assert_same(out, np.sort(rows)[:, 4])


def test_printing_what_the_kernel_must_format_itself(cooperation, device, capsys):
    cooperation.greet([0.5, 1.5, 2.5, 3.5], grid=2, block=2, device=device)
    cooperation.count_aloud(grid=1, block=1, device=device)
    fk.synchronize(device)
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[:4]) == [f'thread {i} has {i}.50, 100%s Ok("é")' for i in range(4)]
    assert lines[4:] == ["1 2 3 ", "end".rjust(1000, "-")]

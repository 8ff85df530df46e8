"""The math functions keep CUDA's bounds on the device that runs them. `pytest -s` shows the errors.

The reference for a float32 is the same function in float64. That one has the bits of the CPU's,
which toolchain/std/tests/accuracy measures against the C library.
"""

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import special_values
from support.kernels import KERNELS

pytestmark = pytest.mark.usefixtures("numpy_does_not_warn")

# The bounds for float32 in the CUDA C++ Programming Guide, in the order of the kernels' `match`.
# CUDA counts from the correctly rounded result, and this test from the exact one. Only `exp2`,
# which is the same instruction as CUDA's, needs the half ulp between the two.
UNARY = {"exp": 2, "exp2": 2.5, "exp_m1": 1, "ln": 1, "log2": 1, "log10": 2, "ln_1p": 1}
UNARY |= {"rsqrt": 2, "cbrt": 1, "sin": 2, "cos": 2, "tan": 4, "asin": 2, "acos": 2, "atan": 2}
UNARY |= {"sinh": 3, "cosh": 2, "tanh": 2, "asinh": 3, "acosh": 4, "atanh": 3}
UNARY |= {"erf": 2, "erfc": 4, "tgamma": 5, "lgamma": 6}
BINARY = {"powf": 4, "hypot": 3, "atan2": 3}
NAMES = [*UNARY, *BINARY]
# These use the GPU's approximate instructions.
DIFFERENT = {np.float32: {"exp", "exp2", "tanh", "rsqrt", "cbrt"}, np.float64: {"rsqrt"}}

every_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "accuracy.rs")


def values(kernels, device, name, x, y=None):
    out = np.zeros_like(x)
    kernels.values(NAMES.index(name), x, x if y is None else y, out, device=device)
    return out


def pairs(dtype, device):
    """All pairs of special values, then any bits, moderate sizes, and sizes near 1, at random."""
    random, count = np.random.default_rng(0), 2**19 if device == "cuda" else 2**12
    any_bits = np.frombuffer(random.bytes(2 * count * np.dtype(dtype).itemsize), dtype)
    moderate = random.normal(size=2 * count) * 2 ** random.uniform(-4, 7, 2 * count)
    near_one = 1 + random.normal(size=2 * count) * 2 ** random.uniform(-26, 0, 2 * count)
    seeded = np.concatenate([any_bits, moderate.astype(dtype), near_one.astype(dtype)])
    specials = np.reshape(np.meshgrid(special_values(dtype), special_values(dtype)), (2, -1))
    return np.hstack([specials, random.permutation(seeded).reshape(2, -1)])


@pytest.mark.parametrize("name", UNARY)
def test_every_float32_is_within_the_bound(kernels, device, name):
    # All 2^32 inputs take a GPU a fraction of a second, but a CPU minutes.
    stride, shares = (1, 2**18) if device == "cuda" else (65521, 64)
    out = np.zeros((shares, 2))
    kernels.sweep(NAMES.index(name), stride, out, device=device)
    ulps, x = out[out[:, 0].argmax()]
    print(f"f32 {name} on {device}: {ulps:.4f} ulps, at {x:.9g}")
    assert 0.4 < ulps <= UNARY[name]


@pytest.mark.parametrize("name", BINARY)
def test_seeded_float32_pairs_are_within_the_bound(kernels, device, name):
    x, y = pairs(np.float32, device)
    ulps = np.zeros(x.size)
    kernels.errors(NAMES.index(name), x, y, ulps, device=device)
    print(f"f32 {name} on {device}: {ulps.max():.4f} ulps")
    assert 0.4 < ulps.max() <= BINARY[name]


def test_the_float64_rsqrt_is_within_an_ulp(kernels, device):
    x = pairs(np.float64, device).ravel()
    found, exact = values(kernels, device, "rsqrt", x), 1 / np.sqrt(x.astype(np.longdouble))
    is_ordinary = (x > 0) & np.isfinite(x)
    assert_same(found[~is_ordinary], exact[~is_ordinary].astype(np.float64))
    ulps = (abs(found - exact) / np.spacing(exact.astype(np.float64)))[is_ordinary].max()
    print(f"f64 rsqrt on {device}: {ulps:.4f} ulps")
    assert ulps <= 1


@pytest.mark.gpu
@every_precision
def test_the_others_give_the_bits_of_the_cpu(kernels, dtype):
    x, y = pairs(dtype, "cuda")

    def bits(device, name):
        out = values(kernels, device, name, x, y)
        return np.where(np.isnan(out), np.nan, out).tobytes()

    different = {name for name in NAMES if bits("cuda", name) != bits("cpu", name)}
    assert different <= DIFFERENT[dtype]


@every_precision
def test_results_that_a_float_holds_are_exact(kernels, device, dtype):
    def check(name, x, expected):
        assert_same(values(kernels, device, name, np.array(x, dtype)), np.array(expected, dtype))

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    even, whole = exponents[exponents % 2 == 0], np.arange(-255, 256)
    check("exp2", exponents, np.ldexp(1.0, exponents))
    check("rsqrt", np.ldexp(1.0, even), np.ldexp(1.0, -even // 2))
    check("cbrt", whole**3, whole)
    check("exp", [0, -0.0, info.tiny, -info.tiny, -np.inf, np.inf], [1, 1, 1, 1, 0, np.inf])
    check(
        "tanh", [-0.0, info.smallest_subnormal, 20, -np.inf], [-0.0, info.smallest_subnormal, 1, -1]
    )


@every_precision
def test_results_stay_on_their_side_of_one(kernels, device, dtype):
    x = pairs(dtype, device).ravel()
    x = abs(x[~np.isnan(x)])
    assert values(kernels, device, "tanh", x).max() == 1
    assert values(kernels, device, "cosh", x).min() == 1
    for name in "exp", "exp2":
        assert values(kernels, device, name, x).min() == 1
        assert values(kernels, device, name, -x).max() == 1


def test_the_float64_exponential_saturates_and_keeps_any_nan(kernels, device):
    nans = np.uint64([0x7FF0_0000_0000_0001, 0xFFF0_0000_0000_0001, 0xFFF8 << 48]).view(np.float64)
    sizes = np.float64([745.2, 1062, 1063.2, 1064, 2**31, 4.7e15, 1e300, 1.7e308, np.inf])
    found = values(kernels, device, "exp", np.concatenate([nans, sizes, -sizes, [-745.1]]))
    np.testing.assert_array_equal(found, [np.nan] * 3 + [np.inf] * 9 + [0] * 9 + [5e-324])

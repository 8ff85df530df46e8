"""Kernels written for rust-cuda's `cuda_std` load and run unchanged."""

import re
import struct
from functools import partial

import mpmath as mp
import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import random_values
from support.kernels import KERNELS


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "dialect.rs")


def test_slices_and_a_pointer_through_an_alias(kernels, device):
    a, b = random_values((2, 300), np.float32)
    c = np.zeros_like(a)
    kernels.vecadd(a, b, c, grid=3, block=128, device=device)
    assert_same(c, a + b)


def test_float_methods(kernels, device):
    x = np.linspace(0, 3, 100, dtype=np.float32)
    out, exact = np.zeros_like(x), x.astype(np.float64)
    kernels.damped_wave(x, out, grid=1, device=device)
    np.testing.assert_allclose(out, np.exp(-exact) * np.sin(exact) + exact**1.5, rtol=1e-6)


def test_indices(kernels, device):
    grid, block = (2, 3, 2), (4, 2, 3)
    out = np.zeros((288, 6), np.uint32)
    kernels.indices(out, grid=grid, block=block, device=device)
    position = np.array(np.unravel_index(np.arange(288), block + grid, order="F")).T
    x, y, z = (position[:, :3] + position[:, 3:] * block).T
    np.testing.assert_array_equal(out.T, [x, x, y, x, y, z])


def test_a_struct_a_128_bit_integer_and_an_array(kernels, device):
    slope, intercept, divisor, bias = 300, 2**40, 2**66 + 12345, [1, 2, 250]
    line, out = struct.pack("hq", slope, intercept), np.zeros(10, np.int64)
    kernels.evaluate(line, divisor, bias, out, grid=1, block=10, device=device)
    heights = [slope * i + intercept for i in range(10)]
    assert out.tolist() == [(h << 70) // divisor + bias[i % 3] for i, h in enumerate(heights)]


def test_the_prelude_has_vec_box_and_string(kernels, device):
    out = np.zeros(16, np.uint32)
    kernels.count_digits(out, grid=2, block=8, device=device)
    assert out.tolist() == [min(i, 10) for i in range(16)]


def test_a_shared_static_of_two_dimensions(kernels, device):
    matrix, out = random_values((19, 30), np.float32), np.zeros((30, 19), np.float32)
    kernels.transpose(matrix, out, 19, 30, grid=(4, 3), block=(8, 8), device=device)
    assert_same(out, matrix.T)


def test_shared_array(kernels, device):
    values = random_values((5, 64), np.uint32)
    out = np.zeros_like(values)
    kernels.rotate(values, out, grid=5, block=64, device=device)
    assert_same(out, np.roll(values, -1, axis=1))


@pytest.mark.parametrize("width", [32, 8, 4, 2])
def test_shuffles(kernels, device, width):
    values, out, found = random_values(64, np.float64), np.zeros((64, 4)), np.zeros((64, 4), bool)
    kernels.shuffles(values, width, out, found, grid=1, block=64, device=device)
    thread = np.arange(64)
    source = np.array([thread // width * width + 5 % width, thread - 3, thread + 3, thread ^ 6])
    in_range = source // width == thread // width
    assert_same(found.T, in_range)
    assert_same(out.T, values[np.where(in_range, source, thread)])


def test_votes(kernels, device):
    ayes = np.array([[True] * 32, [False] * 32, [False, True] * 16])
    out = np.zeros((3, 32, 4), np.uint32)
    kernels.votes(ayes, out, grid=1, block=96, device=device)
    expected = [[1, 1, 0xFFFF_FFFF, 1], [0, 0, 0, 1], [0, 1, 0xAAAA_AAAA, 1]]
    assert out.tolist() == [[row] * 32 for row in expected]


def test_atomics_of_each_scope(kernels, device):
    blocks, system, bits = np.zeros(3), np.float32([0, 1]), np.float32([2])
    kernels.scopes(blocks, system, bits, grid=3, block=40, device=device)
    assert (blocks.tolist(), system[0]) == ([40] * 3, 240)
    assert (system[1], bits[0]) == (1.125 - 2**-23, 2.25 - 2**-22)


def test_an_atomic_of_the_system_has_that_scope(kernels):
    assert re.search(r"atom\.\w+\.sys\.\S*cas", kernels.scopes.ptx)


# FloatExt's functions in the order of the kernel's results, with 40 digits.
SPECIAL = [
    *(mp.erf, mp.erfc, mp.gamma, lambda x: mp.log(abs(mp.gamma(x))), mp.log1p),
    *(mp.sinpi, mp.cospi, mp.sinpi, lambda x: mp.sign(x) / mp.cbrt(abs(x))),
    *(lambda x: min(max(x, 0), 1), lambda x: 8 * x, lambda x: mp.exp(x * x) * mp.erfc(x)),
    *(lambda y: inverse_erfc(y), mp.ncdf, lambda p: -mp.sqrt(2) * inverse_erfc(2 * p)),
    *(partial(bessel, order) for bessel in (mp.besselj, mp.bessely) for order in (0, 1, 3)),
    *(lambda x: mp.frexp(x)[0], lambda x: mp.frexp(x)[1], lambda x: mp.frexp(x)[1] - 1),
]


def inverse_erfc(y):
    with mp.workdps(80):
        return mp.erfinv(1 - y) if 0 < y < 2 else mp.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_functions_of_float_ext(kernels, device, dtype):
    x = dtype([1e-30, 1e-5, 0.1, 0.26, 0.49, 0.5, 0.75, 0.999, 1.5, 1.999, 7, 25.9, 26.1])
    x = np.concatenate([x, dtype([-0.3, -1.25, -8.6, -20.3])])
    out = np.empty((len(x), len(SPECIAL)), dtype)
    kernels.special(x, out, device=device)
    with mp.workdps(40):
        exact = np.array([[complex(it(mp.mpf(each))) for it in SPECIAL] for each in x.tolist()])
    with np.errstate(over="ignore"):
        expected = np.where(exact.imag == 0, exact.real, np.nan).astype(dtype)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(out, expected, rtol=16 * limits.eps, atol=limits.tiny)


GLAM = """
use cuda_std::glam::{Mat2, UVec2, UVec3};
use cuda_std::*;

#[kernel]
pub fn directions(out: Scatter<[f32; 2], 2>) {
    let (at, size): (UVec2, UVec3) = (thread::index_2d(), thread::block_dim() * thread::grid_dim());
    let turned = Mat2::from_cols_array(&[0.0, 1.0, -1.0, 0.0]) * at.as_vec2();
    let scaled = vek::Vec2::from(turned.to_array()) * size.element_product() as f32;
    out.set([at.y as usize, at.x as usize], scaled.into_array());
}
"""


def test_positions_are_vectors_of_glam_with_that_feature(device):
    library = {"package": "ferrokern-std", "version": "0.1", "features": ["glam", "vek"]}
    kernel, out = (
        fk.load(source=GLAM, dependencies={"cuda_std": library}).directions,
        np.empty((4, 6, 2), np.float32),
    )
    kernel(out, grid=(2, 2), block=(3, 2), device=device)
    y, x = np.indices((4, 6))
    np.testing.assert_array_equal(out, np.stack([-y, x], -1) * 24)

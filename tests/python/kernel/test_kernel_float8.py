"""The 8-bit floats in kernels, against ml_dtypes. Each form converts by other instructions."""

import functools
import re

import ml_dtypes
import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import E4M3, E5M2
from support.float8 import boundaries, each_float8, every_value
from support.kernels import KERNELS, function_in, launched_ptx, refused
from support.kernels import every_form as every_form_of_a_product


def on_gpu(arch):
    marks = [pytest.mark.gpu, pytest.mark.environment(FERROKERN_ARCH=arch)]
    return pytest.param("cuda", marks=marks, id=f"cuda-{arch}")


CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
every_form = pytest.mark.parametrize("target", ["cpu", CUDA, on_gpu("sm_89"), on_gpu("sm_75")])


@functools.cache
def kernels():
    return fk.load(KERNELS / "float8.rs")


def narrowed(x, dtype, saturates, device):
    out = np.empty(x.shape, dtype)
    kernels().narrow(x, saturates, out, device=device)
    return out


@every_form
@each_float8
@pytest.mark.filterwarnings("ignore:.* encountered in")
def test_narrowing_rounds_to_nearest_even_and_may_saturate(target, dtype):
    # The step is odd, so these have every exponent, and many patterns of their low bits.
    spread = np.arange(0, 2**32, 4099, dtype=np.uint32).view(np.float32)
    x, largest = np.append(boundaries(dtype, np.float32), spread), float(ml_dtypes.finfo(dtype).max)
    for saturates, exact in (False, x), (True, x.clip(-largest, largest)):
        expected = exact.astype(dtype).view(np.uint8)
        expected[np.isnan(x)] = 0x7F
        assert_same(narrowed(x, dtype, saturates, target).view(np.uint8), expected)


@every_form
@each_float8
def test_widening_is_exact_for_arrays_and_scalars(target, dtype):
    x, out = every_value(dtype)[::-1], np.empty(256, np.float32)
    for factor in 1, -0.75, dtype.type(2):
        kernels().widen(x, factor, out, device=target)
        assert_same(out, x.astype(np.float32) * float(factor))


@each_float8
def test_a_scalar_that_overflows_is_refused(dtype):
    with refused(OverflowError, "factor", dtype.name):
        kernels().widen(np.zeros(1, dtype), 1e5, np.empty(1, np.float32))


def test_bytes_are_not_taken_for_floats():
    with refused(TypeError, "uint8", "f8e4m3"):
        kernels().widen(np.zeros(1, np.uint8), 1, np.empty(1, np.float32))


def test_neighbours_are_narrowed_by_one_instruction():
    ptx = function_in(launched_ptx(kernels()), "narrow_f8e4m3")
    operands = re.findall(r"cvt.rn.satfinite.e4m3x2.f32 \S+ (\S+),", ptx)
    zeros = re.findall(r"mov.b32\s+(\S+), (?:0|0f00000000);", ptx)
    assert len([high for high in operands if high not in zeros]) >= 2


def test_fields_and_lists_are_passed_compared_and_printed(device, capsys):
    record = np.array((1.125, -np.inf), [("narrow", E4M3), ("wide", E5M2)])
    for both in {"narrow": 1.1, "wide": -np.inf}, record:
        kernels().show(both, [448, np.nan], device=device, grid=1, block=1)
        fk.synchronize(device)
        assert capsys.readouterr().out == "1.125 inf [448.0, NaN] true true\n"


@pytest.mark.parametrize(("field", "item"), [(465, 0), (0, 465)])
def test_an_overflow_to_nan_in_a_field_or_a_list_is_refused(field, item):
    with refused(OverflowError, "465"):
        kernels().show({"narrow": field, "wide": 0}, [item, 0], grid=1, block=1)


@each_float8
def test_a_tile_is_sorted_as_its_values_are(device, dtype):
    x, out = np.random.default_rng(0).permutation(every_value(dtype)), np.empty(256, dtype)
    kernels().sort(x, out, device=device)
    assert_same(out.astype(np.float32), np.sort(x.astype(np.float32)), signed_zeros=False)


@every_form_of_a_product
def test_a_rounded_product_is_the_left_operand_of_another(target):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-3, 4, shape) for shape in [(70, 30), (60, 30), (40, 60)])
    out = np.empty((70, 40), E4M3)
    kernels().chain(*(x.astype(E5M2) for x in (a, b, c)), out, device=target)
    sums = (a @ b.T).astype(E5M2).astype(np.float32) @ c.T
    assert abs(sums).max() > 464
    assert_same(out, sums.clip(-448, 448).astype(E4M3), signed_zeros=False)

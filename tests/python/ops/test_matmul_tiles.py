"""Each kernel in `matmul`'s table of costs, by name, whichever of them the table favours."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk
from ferrokern._native import matmul_by
from support.compare import assert_same
from support.cuts import KERNELS, kernels_of, tile_of
from support.devices import limited_to, on_gpu_kernels, require_hopper
from support.dtypes import random_values
from support.framed import check_framed, factors, framed


def each_of(*families):
    """Hopper has better kernels than `mmahalf`, so it must act like an older card for that."""
    marks = {"mmahalf": limited_to("sm_80")}
    kernels = [pytest.param(it, marks=marks.get(it.split()[0], ())) for it in kernels_of(*families)]
    return pytest.mark.parametrize("kernel", kernels)


def check_kernel(device, kernel, k, splits):
    """No tile is whole in both directions, and on `sim` some blocks get a second one."""
    if not kernel.startswith(("tiled", "mma")):
        require_hopper(device)
    rows, columns = tile_of(kernel)
    directions = [(False, False), (True, True)] + [(False, True), (True, False)] * (device != "sim")
    multiply = partial(matmul_by, kernel, splits=splits)
    shape = (rows + 24, k, columns * (2 if splits == 1 else 1) + 8)
    check_framed(device, KERNELS[kernel], shape, directions, multiply=multiply)


def test_the_table_has_no_other_kernels():
    table = (Path(__file__).parents[3] / "host/ops/backend/gpu/matmul/costs.rs").read_text()
    listed = [
        f"{family.lower()} {rows}x{columns}"
        for family, costs in re.findall(r"const (\w+):(.*?)\];", table, re.S)
        for rows, columns in re.findall(r"tile: \[(\d+), (\d+)", costs)
    ]
    assert listed == list(KERNELS)


@on_gpu_kernels
@each_of("hopper", "half", "planes", "double", "mmahalf", "mmadouble", "tiled")
def test_ragged_tiles_in_each_layout(device, kernel):
    check_kernel(device, kernel, k=300 if KERNELS[kernel].endswith("16") else 130, splits=1)


@on_gpu_kernels
@each_of("hopper", "double")
def test_a_split_of_k(device, kernel):
    check_kernel(device, kernel, k=150, splits=3)


@on_gpu_kernels
@pytest.mark.parametrize("kernel", ["half 64x64", "hopper 128x64"])
def test_a_bias_on_a_stack_whose_rows_are_odd(device, kernel):
    require_hopper(device)
    a, b = factors((2, 19, 70), (2, 70, 141), "float16")
    bias, out = np.arange(141, dtype=np.float16), fk.empty((2, 19, 141), "float16", device=device)
    matmul_by(kernel, framed(a, device)[0], framed(b, device)[0], out, bias=bias)
    assert_same(out, (a.astype(np.float32) @ b + bias).astype(np.float16), signed_zeros=False)


def test_a_kernel_for_another_dtype_is_refused():
    x = fk.zeros((64, 64), "float32", device="sim")
    with pytest.raises(ValueError, match="no kernel `half 64x64` takes these arrays"):
        matmul_by("half 64x64", x, x, fk.empty(x.shape, x.dtype, device="sim"))


@on_gpu_kernels
class TestPlanes:
    @staticmethod
    def product(device, a, b, kernel="planes 128x64"):
        require_hopper(device)
        out = fk.full((len(a), b.shape[1]), 77, "float32", device=device)
        return matmul_by(kernel, a, b, out).numpy()

    @pytest.mark.parametrize(
        "scales", [(1, 1), (2**-110, 1), (2**-140, 2**100), (2**-60, 2**-60), (2**30, 2**30)]
    )
    def test_they_are_more_accurate_than_plain_sums_at_any_scale(self, device, scales):
        a, b = random_values((40, 500), "float32", 1), random_values((500, 48), "float32", 2)
        a, b = (
            (x / abs(x).max() * s).astype(np.float32) for x, s in zip((a, b), scales, strict=True)
        )
        exact = a.astype(np.float64) @ b
        found, plain = (self.product(device, a, b, it) for it in ("planes 128x64", "tiled 64x64"))
        assert np.linalg.norm(found - exact) < np.linalg.norm(plain - exact)

    def test_every_pair_of_special_values_gives_what_ieee_says(self, device):
        special = [np.inf, -np.inf, np.nan, 0, 1, -1, 1 + 2**-8 + 2**-9, 2**-149, -(2**-140), 2**20]
        a, b = np.zeros((len(special), 70), np.float32), np.zeros((70, len(special)), np.float32)
        a[:, 69], b[69] = special, special
        with np.errstate(invalid="ignore", under="ignore"):
            expected = a[:, 69:] * b[69:]
        assert_same(self.product(device, a, b), expected, signed_zeros=False)

    def test_special_values_leave_the_other_rows_on_tensor_cores(self, device):
        a, b = random_values((40, 500), "float32", 1), random_values((500, 48), "float32", 2)
        clean = self.product(device, a, b)
        a[0, 3], a[1, 4], a[2, 5] = np.nan, -np.inf, 1e-44
        found = self.product(device, a, b)
        assert_same(found[3:], clean[3:])
        assert_same(found[:2], np.stack([np.nan * b[3], -np.inf * b[4]]))
        assert not np.array_equal(found[3:], self.product(device, a, b, "tiled 64x64")[3:])

    @pytest.mark.parametrize("largest", [(3.4e38, 2**-10), (2**40, 2**40)])
    def test_values_that_would_overflow_take_the_plain_kernel(self, device, largest):
        a, b = (
            np.full(shape, it, np.float32)
            for shape, it in zip([(8, 64), (64, 8)], largest, strict=True)
        )
        a[:, 2:] = 0
        assert_same(self.product(device, a, b), (a.astype(np.float64) @ b).astype(np.float32))

    @pytest.mark.parametrize("exponent", [32, 33, 34])
    def test_one_kernel_does_the_work_at_the_limit_though_k_is_padded(self, device, exponent):
        a, b = (
            np.full((8, 1000), 2.0**33, np.float32),
            np.full((1000, 8), 2.0**exponent, np.float32),
        )
        assert (self.product(device, a, b) == 1000 * 2.0 ** (33 + exponent)).all()

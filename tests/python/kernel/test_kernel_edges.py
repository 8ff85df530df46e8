"""Warp operations and atomics mean the same on every device, also at the edges of their ranges."""

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS


@pytest.fixture(scope="module")
def cooperation():
    return fk.load(KERNELS / "cooperation.rs")


@pytest.mark.parametrize("by", [0, 1, 31, 32, 33, 64, 2**32 - 1])
def test_a_shuffle_without_a_source_lane_gives_the_own_value(cooperation, device, by):
    out = np.zeros((32, 5), np.uint32)
    cooperation.shuffles_by(by, out, grid=1, block=32, device=device)
    for lane, results in enumerate(out.tolist()):
        sources = [by % 32, lane - by, lane + by, lane ^ by, lane + 33]
        assert results == [source if 0 <= source < 32 else lane for source in sources]


@pytest.mark.parametrize("mask", [0, 1, 0xFFFF, 0xAAAA_AAAA, 0xFFFF_FFFF], ids=hex)
def test_a_lane_outside_the_mask_takes_no_part_in_sync_warp(cooperation, device, mask):
    arrived, out = np.zeros(1, np.uint32), np.zeros(32, np.uint32)
    cooperation.arrivals_in_mask(mask, arrived, out, grid=1, block=32, device=device)
    assert out.tolist() == [(mask >> lane & 1) * mask.bit_count() for lane in range(32)]


def test_an_atomic_addition_flushes_subnormals_only_in_global_memory(cooperation, device):
    def flushed(x):
        return np.where(np.abs(x) < 2.0**-126, np.copysign(np.float32(0), x), x)

    sizes = [0, 2.0**-149, 2.0**-127, 2.0**-126, 1.5 * 2.0**-126, 2.0**-103, 2.0**-100, 1]
    edges = np.array([sign * size for size in sizes for sign in (1, -1)], np.float32)
    old, values = (axis.ravel() for axis in np.meshgrid(edges, edges))
    cells, out = old.copy(), np.zeros((len(old), 3), np.float32)
    cooperation.add_in_each_memory(
        values, cells, out, grid=1, block=1, shared_bytes=4, device=device
    )
    assert cells.tobytes() == flushed(flushed(old) + flushed(values)).tobytes()
    assert out[:, 1].tobytes() == out[:, 2].tobytes() == (old + values).tobytes()

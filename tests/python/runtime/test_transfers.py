"""Copies that are large enough to be staged through pinned memory, by several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk

MIB = 1 << 20


def noise(size, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [4 * MIB - 1, 4 * MIB, 6 * MIB + 1, 200 * MIB + 12345])
def test_every_byte_comes_back(size):
    original = noise(size + 1)[1:]
    source = original.copy()
    array = fk.asarray(source, device="cuda")
    # The upload has read its source by now, however much of it is still on its way.
    source[:] = 0
    assert np.array_equal(array.numpy(), original)


@pytest.mark.gpu
def test_threads_and_streams_share_the_slots():
    def round_trips(seed):
        original = noise(40 * MIB, seed)
        with fk.Stream("cuda"):
            results = [fk.add(original, 1, device="cuda") for _ in range(3)]
        return all(np.array_equal(result, original + 1) for result in results)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trips, range(8)))

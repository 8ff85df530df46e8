"""`random::Philox` against the published vectors, and against a model in NumPy."""

import math

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same, assert_within
from support.kernels import KERNELS, every_shape

SEED, LAST = 0x0123_4567_89AB_CDEF, 2**64 - 1
each_float = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)

# The known answers that come with the authors' Random123 library: counter, key and result.
PUBLISHED = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]

# Under `SEED`, the high 24 bits of these subsequences' first word are all zeros, and all ones.
LOWEST, HIGHEST = 2_300_047, 70_683


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "random.rs")


def model(seed, first, count, blocks=4, skipped=0):
    """A row of words for each of `count` subsequences, as uint64."""
    low = 2**32 - 1
    subsequences = np.arange(count, dtype=np.uint64)[:, None] + np.uint64(first)
    positions = np.arange(blocks, dtype=np.uint64) + np.uint64(skipped)
    a, b, c, d = positions & low, positions >> 32, subsequences & low, subsequences >> 32
    for turn in range(10):
        keys = (seed + turn * 0x9E3779B9) & low, ((seed >> 32) + turn * 0xBB67AE85) & low
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = right >> 32 ^ b ^ keys[0], right & low, left >> 32 ^ d ^ keys[1], left & low
    return np.stack([a, b, c, d], -1).reshape(count, -1)


def uniform_model(first, count, dtype):
    words = model(SEED, first, count)
    if dtype == np.float32:
        return (words >> 8) / 2**24
    return ((words[:, ::2] | words[:, 1::2] << 32) >> 11) / 2**53


def words(kernels, seed, first, count, used=0, skipped=0, **launch):
    out = np.zeros((count, 10), np.uint32)
    kernels.words(seed, first, used, skipped, out, **launch)
    return out.astype(np.uint64)


def floats(kernel, first, count, dtype, **launch):
    out = np.full((count, 5), np.nan, dtype)
    kernel(SEED, first, out, **launch)
    return out


class TestIntegers:
    @pytest.mark.parametrize(("counter", "key", "expected"), PUBLISHED, ids=["0", "1", "pi"])
    def test_the_published_vectors(self, kernels, device, counter, key, expected):
        position, subsequence, seed = np.array(counter + key, "<u4").view("<u8").tolist()
        found = words(kernels, seed, subsequence, 1, skipped=position, device=device)
        assert found[0, :4].tolist() == expected
        assert model(seed, subsequence, 1, 1, position).tolist() == [expected]

    @pytest.mark.parametrize("seed", [0, 1, 2**32, SEED, LAST])
    @pytest.mark.parametrize("first", [0, 2**32 - 50, LAST - 99])
    def test_any_seed_and_subsequence(self, kernels, device, seed, first):
        found = words(kernels, seed, first, 100, device=device)
        assert_same(found, model(seed, first, 100)[:, :10])

    @every_shape
    def test_any_launch_gives_the_same(self, kernels, device, grid, block):
        found = words(kernels, SEED, 0, 2500, grid=grid, block=block, device=device)
        assert_same(found, model(SEED, 0, 2500)[:, :10])

    @pytest.mark.parametrize("used", [0, 1, 4, 5])
    @pytest.mark.parametrize("skipped", [0, 3, 2**32 - 1, LAST])
    def test_a_skip_drops_the_rest_of_the_block(self, kernels, device, used, skipped):
        found = words(kernels, SEED, 7, 3, used, skipped, device=device)
        position = (math.ceil(used / 4) + skipped) % 2**64
        assert_same(found, model(SEED, 7, 3, skipped=position)[:, :10])

    def test_wide_words_and_a_clone_go_on_from_the_last_word(self, kernels, device):
        out, word = np.zeros((50, 4), np.uint64), model(SEED, 0, 50).T
        kernels.wide_words(SEED, out, device=device)
        expected = [word[0], word[1] | word[2] << 32, word[3] | word[4] << 32, word[5]]
        assert_same(out, np.transpose(expected))


class TestUniform:
    @each_float
    def test_it_is_the_high_bits_exactly(self, kernels, device, dtype):
        found = floats(kernels.uniform, 0, 3000, dtype, device=device)
        assert_same(found.astype(np.float64), uniform_model(0, 3000, dtype)[:, :5])

    @pytest.mark.parametrize(("first", "expected"), [(LOWEST, 0), (HIGHEST, 1 - 2**-24)])
    def test_it_reaches_zero_but_not_one(self, kernels, device, first, expected):
        assert floats(kernels.uniform, first, 1, np.float32, device=device)[0, 0].item() == expected


class TestNormal:
    @each_float
    @pytest.mark.parametrize(("first", "count"), [(0, 3000), (LOWEST, 1), (HIGHEST, 1)])
    def test_it_is_box_and_mullers_transform(self, kernels, device, dtype, first, count):
        uniform = uniform_model(first, count, dtype)
        radius = np.sqrt(-2 * np.log1p(-uniform[:, 0:8:2]))
        angle = 2 * np.pi * (uniform[:, 1:8:2] - 0.5)
        # The array of three and each single float leave the second of a pair unused.
        pairs = np.dstack([radius * np.cos(angle), radius * np.sin(angle)]).reshape(count, 8)
        exact, radii = pairs[:, [0, 1, 2, 4, 6]], radius[:, [0, 0, 1, 2, 3]]
        # In epsilons: the angle is off by up to 2, the radius by 2, and a GPU's float32 sine by 4.
        bound = 8 * np.finfo(dtype).eps * radii
        assert_within(
            floats(kernels.normal, first, count, dtype, device=device), exact, dtype, bound
        )

    @each_float
    def test_any_launch_gives_the_same(self, kernels, device, dtype):
        launches = {}, {"grid": (2, 3), "block": (4, 5)}
        assert_same(*(floats(kernels.normal, 0, 500, dtype, device=device, **x) for x in launches))

    def test_it_needs_no_stack(self, kernels):
        assert "__local_depot" not in kernels.normal.ptx

    @each_float
    def test_its_distribution(self, kernels, device, dtype):
        count = 40_000
        values = floats(kernels.normal, 0, count, dtype, device=device).astype(np.float64)
        # Each limit is four standard errors.
        error = 4 / math.sqrt(count)
        for power, mean, variance in (1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96):
            assert np.abs((values**power).mean(0) - mean).max() < error * math.sqrt(variance)
        with_the_next = np.hstack([values[:-1], values[1:]])
        assert np.abs(np.corrcoef(with_the_next.T) - np.eye(10)).max() < error
        # Kolmogorov and Smirnov's test, at a level of a thousandth.
        levels = np.array([math.erfc(-x / math.sqrt(2)) / 2 for x in np.sort(values, None)])
        distance = np.abs(levels - (np.arange(levels.size) + 0.5) / levels.size).max()
        assert distance < 1.95 / math.sqrt(levels.size)

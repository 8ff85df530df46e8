"""The price of a European call, by Monte Carlo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

import ferrokern as fk
from benches.examples import twins
from benches.examples.job import Call, Check, HostArray, Job, count_wrong, load
from benches.user_kernels import returning
from ferrokern._bench.work import shape_title

SEED = 0x243F_6A88_85A3_08D3
TERMS = SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.05, 0.2, 1.5
DRIFT, SPREAD = (RATE - VOLATILITY**2 / 2) * YEARS, VOLATILITY * math.sqrt(YEARS)
DISCOUNT = math.exp(-RATE * YEARS)

STANDARD_ERRORS = 4
# This many estimates are computed again in float64, from the same random integers.
REPEATED = 1024
# The fast functions move a price by about a millionth of itself, and a sum of 256 adds as much.
ESTIMATE_ERROR = 4e-6 * SPOT


@dataclass(frozen=True)
class OptionPrice(Job):
    estimates: int
    rounds: int

    @property
    def title(self) -> str:
        return f"option price float32, {shape_title((self.estimates,))} x {4 * self.rounds} draws"

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        return [np.full(self.estimates, np.nan, np.float32)], self.check

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        estimate = load("option_price").estimate
        return returning(arrays, partial(estimate, SEED, self.rounds, *TERMS, *arrays))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        estimate = module.RawKernel(twins.OPTION_PRICE, "estimate")
        scalars = (np.uint64(SEED), np.uint32(self.rounds), *map(np.float32, TERMS))
        arguments = (*scalars, *arrays, np.int32(self.estimates))
        return returning(arrays, twins.launcher(estimate, [self.estimates], *arguments))

    def check(self, estimates: HostArray) -> str | None:
        some = np.linspace(0, self.estimates - 1, min(REPEATED, self.estimates), dtype=np.uint64)
        errors = abs(estimates[some] - estimates_in_float64(some, self.rounds))
        if problem := count_wrong(errors <= ESTIMATE_ERROR, "repeated estimates"):
            return problem
        (price, deviation), mean = closed_form(), estimates.mean(dtype=np.float64)
        allowed = STANDARD_ERRORS * deviation / math.sqrt(4 * self.rounds * self.estimates)
        if abs(mean - price) <= allowed:
            return None
        return f"the price is {mean:.4f}, and not within {allowed:.4f} of {price:.4f}"


def closed_form() -> tuple[float, float]:
    """The mean of a discounted payoff, which is the price, and its standard deviation."""

    def moment(power: int) -> float:
        """The mean of this power of the price at expiry, taken as zero below the strike."""
        share = NormalDist().cdf((math.log(SPOT / STRIKE) + DRIFT) / SPREAD + power * SPREAD)
        return SPOT**power * math.exp(power * DRIFT + (power * SPREAD) ** 2 / 2) * share

    mean = moment(1) - STRIKE * moment(0)
    mean_square = moment(2) - 2 * STRIKE * moment(1) + STRIKE**2 * moment(0)
    return DISCOUNT * mean, DISCOUNT * math.sqrt(mean_square - mean**2)


def estimates_in_float64(subsequences: HostArray, rounds: int) -> HostArray:
    uniform = (philox(np.arange(rounds, dtype=np.uint64), subsequences[:, None]) >> 8) / 2**24
    radii, angles = np.sqrt(-2 * np.log(1 - uniform[::2])), (uniform[1::2] - 0.5) * math.tau
    shocks = np.concatenate([radii * np.cos(angles), radii * np.sin(angles)])
    payoffs = np.maximum(SPOT * np.exp(DRIFT + SPREAD * shocks) - STRIKE, 0)
    return np.asarray(DISCOUNT * payoffs.mean(axis=(0, 2)))


def philox(blocks: HostArray, subsequences: HostArray) -> HostArray:
    """Philox4x32-10's four words, along a new first axis. The arguments are below 2^32."""
    a, b, c, d = np.broadcast_arrays(blocks, np.uint64(0), subsequences, np.uint64(0))
    for step in range(10):
        key_low, key_high = SEED + step * 0x9E3779B9, (SEED >> 32) + step * 0xBB67AE85
        a, c = 0xD2511F53 * a, 0xCD9E8D57 * c
        words = np.stack([(c >> 32) ^ b ^ key_low, c, (a >> 32) ^ d ^ key_high, a]) & 0xFFFFFFFF
        a, b, c, d = words
    return np.asarray(words)

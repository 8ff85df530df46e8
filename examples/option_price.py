"""Prices a European call by Monte Carlo, and compares with the formula of Black and Scholes."""

from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import ferrokern as fk

SEED, ESTIMATES, ROUNDS = 2024, 2**14, 64

kernels = fk.load(Path(__file__).with_suffix(".rs"))


class Option(NamedTuple):
    spot: float
    strike: float
    rate: float
    volatility: float
    years: float


def simulate(option: Option, count: int, rounds: int) -> tuple[float, float]:
    """The price and its standard error, from `count` independent estimates."""
    estimates = np.empty(count, np.float32)
    kernels.estimate(SEED, rounds, *option, estimates)
    return estimates.mean(dtype=np.float64), estimates.std(ddof=1) / np.sqrt(count)


def black_scholes(option: Option) -> float:
    spot, strike, rate, volatility, years = option
    spread, discounted_strike = volatility * np.sqrt(years), strike * np.exp(-rate * years)
    d1 = np.log(spot / discounted_strike) / spread + spread / 2
    return spot * NormalDist().cdf(d1) - discounted_strike * NormalDist().cdf(d1 - spread)


def main() -> None:
    option = Option(spot=100.0, strike=100.0, rate=0.05, volatility=0.2, years=1.0)
    price, error = simulate(option, ESTIMATES, ROUNDS)
    exact = black_scholes(option)

    np.testing.assert_allclose(price, exact, rtol=0, atol=4 * error)
    print(f"Monte Carlo   {price:.4f} +- {error:.4f}")
    print(f"Black-Scholes {exact:.4f}")
    print(f"drew {4 * ROUNDS * ESTIMATES:,} prices on {fk.default_device()}")


if __name__ == "__main__":
    main()

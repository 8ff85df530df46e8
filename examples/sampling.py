"""Picks a language model's next tokens, by top-k and top-p sampling."""

from pathlib import Path

import numpy as np

import ferrokern as fk

MOST, CHUNK = 64, 4096  # As in sampling.rs.

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def sample(logits: fk.Array, k: int, p: float, draws: np.ndarray) -> fk.Array:
    """One token for each row of `logits`. Each of `draws` is uniform from zero up to one."""
    rows, vocabulary = logits.shape
    lists = fk.empty((rows, -(-vocabulary // CHUNK) * MOST, 2), np.uint32, device=logits.device)
    tokens = fk.empty(rows, np.int64, device=logits.device)
    kernels.shortlist(logits, lists)
    kernels.choose(lists, k, p, draws, tokens)
    return tokens


def sample_in_numpy(logits: np.ndarray, k: int, p: float, draws: np.ndarray) -> np.ndarray:
    logits = logits.astype(np.float64)
    best = np.argsort(-logits, kind="stable")[:, :k]
    odds = np.exp(np.take_along_axis(logits, best, 1) - logits.max(1, keepdims=True))
    odds *= odds.cumsum(1) - odds < p * odds.sum(1, keepdims=True)
    chosen = (odds.cumsum(1) > (draws * odds.sum(1))[:, None]).argmax(1)
    return best[np.arange(len(best)), chosen]


def main() -> None:
    generator = np.random.default_rng(0)
    logits, draws = 3 * generator.standard_normal((4, 10_000), "f4"), generator.random(4, "f4")
    tokens = sample(fk.asarray(logits), 50, 0.9, draws).numpy()
    np.testing.assert_array_equal(tokens, sample_in_numpy(logits, 50, 0.9, draws))
    print(f"sampled the tokens {tokens} on {fk.default_device()}")


if __name__ == "__main__":
    main()

"""The tuned kernels of the tests, and a cache that has no results for them yet."""

from pathlib import Path

from ferrokern import _native
from support.kernels import KERNELS

TUNED = KERNELS / "tuned.rs"


def cache_without_results(folder):
    """Makes a cache in `folder` that shares the usual one's compiled code, and returns its path."""
    cache = folder / "cache"
    cache.mkdir(parents=True)
    for name in "toolchain", "kernels":
        shared = Path(_native.Tools().cache, name)
        shared.mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(shared)
    return cache

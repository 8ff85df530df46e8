"""Every family of kernel under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

EVERY_FAMILY = """
import ferrokern as fk
import ml_dtypes
import numpy as np

random = np.random.default_rng(0)

def at_the_end(shape, dtype):
    # Blocks are multiples of 512 bytes, so only an array at the end of one has nothing behind it.
    fk.empty_cache()
    size, per_block = int(np.prod(shape)), 512 // np.dtype(dtype).itemsize
    padding = -size % per_block
    return fk.empty(padding + size, dtype)[padding:].reshape(shape)

def check(name, dtype, *shapes, views=None, **options):
    hosts = [random.integers(0, 2, shape).astype(dtype) for shape in shapes]
    arrays = [at_the_end(shape, dtype) for shape in shapes]
    for array, host in zip(arrays, hosts):
        array[...] = host
    if views:
        hosts, arrays = views(*hosts), views(*arrays)
    exact = getattr(np, name)(*(host.astype(np.float64) for host in hosts), **options)
    result_dtype = np.int64 if name == "argmax" else np.result_type(dtype)
    out = getattr(fk, name)(*arrays, out=at_the_end(exact.shape, result_dtype), **options)
    assert np.array_equal(out.numpy(), exact.astype(result_dtype)), (name, dtype, shapes, options)

def check_product(dtype, m, n, k, flip_a=False, flip_b=False, batch=()):
    shapes = (*batch, *((k, m) if flip_a else (m, k))), (n, k) if flip_b else (k, n)
    views = lambda a, b: (a.T if flip_a else a, b.T if flip_b else b)
    check("matmul", dtype, *shapes, views=views)

for dtype in np.int8, np.float16, np.float32, np.float64:
    # Flat, flat with a last block that is not full, misaligned, broadcast and strided.
    check("add", dtype, 16384, 16384)
    check("square", dtype, 5008)
    check("add", dtype, 1001, 1001)
    check("multiply", dtype, (7, 1, 36), (5, 1))
    check("subtract", dtype, (33, 65), (65, 33), views=lambda a, b: (a[::-1], b.T))

for name, dtype in ("sum", np.float32), ("max", np.int8), ("argmax", np.float64):
    # Short and long rows, columns, and both with a second launch to merge the parts.
    check(name, dtype, (300, 5), axis=1)
    check(name, dtype, (9, 1001), axis=1)
    check(name, dtype, (37, 260), axis=0)
    check(name, dtype, (3001, 35), axis=0)
    check(name, dtype, 300_001)
    check(name, dtype, (40, 50), views=lambda x: (x[::-2, ::3],))

for dtype in np.int16, np.float32, np.float64:
    # Direct, tiled with and without vector loads, and split along K.
    check_product(dtype, 5, 7, 9, batch=(3,))
    check_product(dtype, 68, 132, 36)
    check_product(dtype, 67, 131, 35, True, True)
    check_product(dtype, 20, 28, 4100)

# These choose the medium and the large tile on 132 multiprocessors.
check_product(np.float32, 1400, 1396, 20, False, True)
check_product(np.float32, 2040, 2036, 20, True, False)
# This one goes to tensor cores, by planes, and its result comes back through pinned memory.
check_product(np.float32, 1403, 1411, 330, False, True)

for dtype, flip_a in (np.float16, False), (ml_dtypes.bfloat16, True):
    # Enough K to go round the ring of stages, in each layout.
    check_product(dtype, 200, 136, 584, flip_a, False)
    check_product(dtype, 200, 136, 584, flip_a, True)
    # Rows that need padding, a batch, and a split along K.
    check_product(dtype, 67, 131, 75, flip_a)
    check_product(dtype, 72, 40, 88, batch=(3,))
    check_product(dtype, 24, 40, 4104, flip_a)

# The medium tile, and the large one with its clusters.
check_product(ml_dtypes.bfloat16, 1272, 1256, 136, False, True)
check_product(np.float16, 2040, 2024, 136, True, False)
print("all results are right")
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        (["--tool", "memcheck", "--padding", "512"], "ERROR SUMMARY: 0 errors"),
        (["--tool", "racecheck"], "RACECHECK SUMMARY: 0 hazards"),
    ],
    ids=["memcheck", "racecheck"],
)
def test_every_kernel_family_is_clean(options, summary):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on PATH")
    # ferrokern asks the driver about ordinary host memory, and expects that call to fail.
    command = ["compute-sanitizer", *options, "--report-api-errors", "no", "--error-exitcode", "9"]
    result = subprocess.run(
        [*command, sys.executable, "-c", EVERY_FAMILY],
        env=os.environ | {"FERROKERN_DEVICE": "cuda"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=280,
        check=False,
    )
    log = result.stdout[:4000] + "\n...\n" + result.stdout[-2000:]
    assert result.returncode == 0, log
    assert "all results are right" in result.stdout, log
    assert summary in result.stdout, log

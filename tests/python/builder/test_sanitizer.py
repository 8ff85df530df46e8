"""Every family of kernel under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

PRELUDE = """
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
"""

MOST_FAMILIES = """
for dtype in np.int8, np.float16, np.float32, np.float64:
    # Flat, flat with a last block that is not full, misaligned, broadcast and strided.
    check("add", dtype, 16384, 16384)
    check("square", dtype, 5008)
    check("add", dtype, 1001, 1001)
    check("multiply", dtype, (7, 1, 36), (5, 1))
    check("subtract", dtype, (33, 65), (65, 33), views=lambda a, b: (a[::-1], b.T))
    # Squares that are whole and ragged, and a stack of them.
    check("add", dtype, (131, 128), (128, 131), views=lambda a, b: (a, b.T))
    check("square", dtype, (35, 3, 67), views=lambda x: (x.T,))

for name, dtype in ("sum", np.float32), ("max", np.int8), ("argmax", np.float64):
    # Short and long rows, columns, and both with a second launch to merge the parts.
    check(name, dtype, (300, 5), axis=1)
    check(name, dtype, (1031, 8), axis=1)
    check(name, dtype, (67, 63), axis=1)
    check(name, dtype, (9, 1001), axis=1)
    check(name, dtype, (37, 260), axis=0)
    check(name, dtype, (15, 1028), axis=0)
    check(name, dtype, (3001, 35), axis=0)
    check(name, dtype, (9, 70, 3), axis=1)
    check(name, dtype, 300_001)
    check(name, dtype, (40, 50), views=lambda x: (x[::-2, ::3],))

# A NumPy array that goes piece by piece, and whose last piece is one element.
host = random.integers(0, 2, (1 << 20) + 1).astype(np.float64)
assert np.array_equal(fk.square(host), host) and fk.sum(host) == host.sum()

for dtype in np.int16, np.float16, np.float64:
    # A vector on either side, along K and across it: in packs, ragged, and split along K.
    for flip in False, True:
        check_product(dtype, 72, 1, 1104, flip_a=flip)
        check_product(dtype, 1, 67, 531, flip_b=flip)
        check_product(dtype, 1, 8, 20_008, flip_b=flip)
    check_product(dtype, 1, 1, 20_001)

for dtype in np.int16, np.float32:
    # Direct, tiled with and without vector loads, and split along K.
    check_product(dtype, 5, 7, 9, batch=(3,))
    check_product(dtype, 68, 132, 36)
    check_product(dtype, 67, 131, 35, True, True)
    check_product(dtype, 20, 28, 4100)
    # Thin results.
    check_product(dtype, 13, 34_001, 67, False, True)
    check_product(dtype, 34_001, 13, 67)
    check_product(dtype, 29, 16_004, 68)

# These choose the medium and the large tile on 132 multiprocessors.
check_product(np.float32, 1400, 1396, 20, False, True)
check_product(np.float32, 2040, 2036, 20, True, False)
# These go to tensor cores, by planes. The larger result comes back through pinned memory.
check_product(np.float32, 1803, 1811, 330, False, True)
check_product(np.float32, 1001, 777, 521, True, False)
"""

# The dtypes whose products have other kernels on each architecture.
PRODUCTS = """
check_product(np.float64, 5, 7, 9, batch=(3,))
for dtype, flip_a in (np.float16, False), (ml_dtypes.bfloat16, True), (np.float64, False):
    # Enough K to go round the ring of stages, in each layout.
    check_product(dtype, 200, 136, 584, flip_a, False)
    check_product(dtype, 200, 136, 584, flip_a, True)
    # Rows that need padding, a batch, and a split along K.
    check_product(dtype, 67, 131, 75, flip_a)
    check_product(dtype, 72, 40, 88, batch=(3,))
    check_product(dtype, 24, 40, 4104, flip_a)
    # A thin result, and aligned rows that end within a chunk.
    check_product(dtype, 13, 8200, 72, flip_a)
    check("matmul", dtype, (67, 80), (75, 136), views=lambda a, b: (a[:, :75], b[:, :131]))

# The medium tile, and the narrow and the large one with their clusters.
check_product(ml_dtypes.bfloat16, 1264, 1248, 144, False, True)
check_product(ml_dtypes.bfloat16, 2040, 1480, 136)
check_product(np.float16, 2040, 2024, 136, True, False)
check_product(np.float64, 1031, 1009, 83, True, True)
check_product(np.float64, 2041, 2023, 83, True, False)
"""

EPILOGUE = """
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
@pytest.mark.parametrize("arch", ["", "sm_80", "sm_75"], ids=lambda arch: arch or "own")
def test_every_kernel_family_is_clean(arch, options, summary):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on PATH")
    # ferrokern asks the driver about ordinary host memory, and expects that call to fail.
    command = ["compute-sanitizer", *options, "--report-api-errors", "no", "--error-exitcode", "9"]
    code = PRELUDE + ("" if arch else MOST_FAMILIES) + PRODUCTS + EPILOGUE
    result = subprocess.run(
        [*command, sys.executable, "-c", code],
        env=os.environ | {"FERROKERN_DEVICE": "cuda", "FERROKERN_ARCH": arch},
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

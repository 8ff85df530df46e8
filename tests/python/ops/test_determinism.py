"""A call gives the same bits every time."""

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.compare import assert_same
from support.dtypes import FLOATS, random_values

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@each_float
def test_the_same_bits_on_every_run(device, dtype):
    x = fk.asarray(random_values((60, 3000), dtype) / dtype.type(8), device=device)

    def run():
        results = fk.sum(x), fk.sum(x, 0), fk.mean(x, 1), x[:20] @ x[20:50].T
        return [result.numpy().tobytes() for result in results]

    first = run()
    for _ in range(20 if device == "cuda" else 2):
        assert run() == first


@pytest.mark.gpu
@each_float
@pytest.mark.parametrize("shape", [(300, 1001), (40_000, 4), (2, 140_000), (7, 9)], ids=str)
def test_reductions_give_the_same_bits_on_a_gpu_and_on_sim(shape, dtype):
    values = random_values(shape, dtype) / dtype.type(8)
    on_gpu, on_sim = (fk.asarray(values, device=name) for name in ("cuda", "sim"))
    for axis in (None, 0, 1):
        assert_same(fk.sum(on_gpu, axis), fk.sum(on_sim, axis))
        assert_same(fk.mean(on_gpu[::-1, 1:], axis), fk.mean(on_sim[::-1, 1:], axis))


def test_sums_on_cpu_do_not_depend_on_the_thread_count():
    code = """
        import hashlib
        import numpy as np
        import ferrokern as fk

        x = np.random.default_rng(0).normal(size=(1500, 1001))
        for axis in (None, 0, 1):
            print(hashlib.sha256(fk.sum(x, axis, device="cpu").tobytes()).hexdigest())
    """
    alone, many = (run_python(code, RAYON_NUM_THREADS=count).stdout for count in (1, 5))
    assert len(alone.split()) == 3
    assert alone == many


@pytest.mark.parametrize("axis", [0, 1])
def test_where_an_array_is_aligned_does_not_change_a_sum(device, axis):
    for height in range(2, 35):
        values = random_values((height, 1028), "float32", height)
        sums = []
        for margin in 0, 1:
            buffer = fk.asarray(np.pad(values, [(0, 0), (margin, 4 - margin)]), device=device)
            sums.append(np.asarray(fk.sum(buffer[:, margin : margin + 1028], axis)))
        assert sums[0].tobytes() == sums[1].tobytes(), f"{height} rows"

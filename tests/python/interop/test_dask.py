"""`fk.Array` as Dask's chunk type: in this process, and on a cluster of two worker processes."""

import os
import signal
import time
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import ferrokern as fk
import ferrokern.dask
from ferrokern import _native
from support.compare import assert_same, full_name
from support.kernels import KERNELS

# Whole numbers make every order of summing exact.
VALUES = np.random.default_rng(0).integers(-9, 9, (32, 16)).astype(np.float32)

CALLS = {
    "sum": lambda x: x.sum(),
    "sum of integers": lambda x: x.astype("i4").sum(axis=0),
    "mean": lambda x: x.mean(axis=1, keepdims=True),
    "max": lambda x: x.max(axis=0),
    "elementwise": lambda x: np.maximum(abs(-x) * 2 + VALUES, 7) / 4,
    "matmul": lambda x: x @ x.T,
    "matrix times vector": lambda x: x @ x[0],
    "dot": lambda x: x.T.dot(x),
    "slice": lambda x: x[3:, ::-2],
    "reshape": lambda x: x.reshape(-1),
    "stack": lambda x: np.stack([x, np.zeros_like(x)]),
}


def chunked(device):
    """The workers make the chunks, so that the graph itself holds only NumPy's data."""
    return da.from_array(VALUES, chunks=(12, 7)).map_blocks(fk.asarray, device=device)


def assert_on_device(result, expected, device):
    assert (type(result), result.device) == (fk.Array, full_name(device))
    assert_same(result, expected, signed_zeros=False)


class TestInThisProcess:
    @pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
    def test_chunks_stay_on_the_device(self, device, call):
        lazy = call(chunked(device))
        downloads = _native.traffic(device)[1]
        result = lazy.compute()
        assert _native.traffic(device)[1] == downloads
        assert type(lazy._meta) is fk.Array
        assert_on_device(result, call(VALUES), device)

    @pytest.mark.filterwarnings("ignore::ferrokern.HostFallbackWarning")
    @pytest.mark.parametrize("axis", [None, 1])
    def test_argmax(self, device, axis):
        values = np.random.default_rng(0).permutation(60).reshape(6, 10)
        x = da.from_array(fk.asarray(values, device=device), chunks=4)
        assert_same(x.argmax(axis).compute(), values.argmax(axis))

    def test_bfloat16_is_not_summed_in_bfloat16(self, device):
        x = da.ones(4096, chunks=2048).map_blocks(
            lambda c: fk.asarray(c, "bfloat16", device=device)
        )
        assert (x.sum().compute().item(), x.mean().compute().item()) == (4096, 1)

    def test_an_array_is_an_operand_on_either_side(self, device):
        x, lazy = fk.asarray(VALUES, device=device), chunked(device)
        for total in lazy + x, x + lazy, np.add(x, lazy):
            assert isinstance(total, da.Array)
            assert_on_device(total.compute(), 2 * VALUES, device)

    def test_arrays_with_other_contents_get_other_names(self, device):
        a, b = (da.from_array(fk.full(4, value, device=device)) for value in (1, 2))
        assert (a - b).compute().tolist() == [-1] * 4

    def test_a_function_that_we_lack_gives_numpys_chunks(self, device):
        assert_same(np.floor(chunked(device)).compute(), VALUES)


def saxpy_of(kernel, x):
    out = np.empty_like(x)
    kernel(2.0, x, x, out)
    return out


def with_saxpy(x):
    return x.map_blocks(partial(saxpy_of, fk.load(KERNELS / "saxpy.rs").saxpy), meta=x._meta)


JOBS = {
    "sum": (lambda x: x.sum(axis=0), VALUES.sum(axis=0)),
    "matmul": (lambda x: x @ x.T, VALUES @ VALUES.T),
    "built-in": (lambda x: x.map_blocks(fk.square), VALUES**2),
    "closure": (lambda x: x.map_blocks(fk.elementwise("|x| x * x - x")), VALUES**2 - VALUES),
    "user kernel": (with_saxpy, 3 * VALUES),
}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 2, "processes": True, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:
        yield client


def bytes_held(device):
    return fk.memory_info(device).used


def held_back(chunk, folder):
    """Says which process has a chunk, and keeps it until the test lets go."""
    (folder / str(os.getpid())).touch()
    wait_until((folder / "go").exists)
    return chunk


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class TestOnACluster:
    def test_both_workers_hold_chunks_on_the_device(self, client, device):
        wait(x := chunked(device).persist())
        assert [size > 0 for size in client.run(bytes_held, device).values()] == [True, True]
        assert_on_device(x.compute(), VALUES, device)

    @pytest.mark.parametrize(("job", "expected"), JOBS.values(), ids=JOBS)
    def test_job(self, client, device, job, expected):
        assert_on_device(job(chunked(device)).compute(), expected, device)

    def test_a_panic_reaches_the_client(self, client, device):
        def too_short(x):
            saxpy(2.0, x[0], x[0], np.empty_like(x))
            fk.synchronize()

        saxpy, x = fk.load(KERNELS / "saxpy.rs").saxpy, chunked(device)
        with pytest.raises(fk.KernelPanic, match=r"saxpy\.rs:7") as caught:
            x.map_blocks(too_short, meta=x._meta).compute()
        assert caught.value.line == 7

    def test_a_worker_is_killed_midway(self, client, device, tmp_path):
        client.wait_for_workers(2)
        x = chunked(device)
        x = x.map_blocks(held_back, folder=tmp_path, meta=x._meta)
        futures = client.compute([job(x) for job, _ in JOBS.values()])

        workers = client.run(os.getpid)
        wait_until(lambda: all((tmp_path / str(pid)).exists() for pid in workers.values()))
        address, victim = workers.popitem()
        assert client.run(bytes_held, device, workers=[address])[address] > 0
        os.kill(victim, signal.SIGKILL)
        (tmp_path / "go").touch()

        for result, (_, expected) in zip(client.gather(futures), JOBS.values(), strict=True):
            assert_on_device(result, expected, device)
        client.wait_for_workers(2)
        assert victim not in client.run(os.getpid).values()

"""Many threads at once, the GIL, and each thread's CUDA context."""

import ctypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.races import DEFAULT_STREAM, SIZE, collector_paused, filled, laps

THREADS = 8


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def ticks_during(call):
    """How often another Python thread ran, at most once a millisecond, while `call` did."""
    ticks, stop = [], threading.Event()

    def tick():
        while not stop.wait(0.001):
            ticks.append(None)

    # Then only a release of the GIL lets the other thread in.
    interval, ticker = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(100)
    try:
        ticker.start()
        before = len(ticks)
        call()
        return len(ticks) - before
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        ticker.join()


def test_arrays_are_made_used_and_dropped_on_different_threads(device):
    with collector_paused(), ThreadPoolExecutor(THREADS) as pool:
        fk.empty_cache(device)
        before = fk.memory_info(device).used
        arrays = list(pool.map(lambda i: fk.full(1000, i, device=device), range(64)))
        totals = list(pool.map(lambda x: fk.sum(x * 2).item(), arrays[::-1]))
        list(pool.map(lambda _: arrays.pop().size, range(64)))
        pool.shutdown()
        assert totals == [2000 * i for i in reversed(range(64))]
        assert fk.memory_info(device).used == before


def test_threads_share_an_input_and_write_their_own_rows(device):
    row = fk.asarray(np.arange(500), device=device)
    out, start = fk.zeros((THREADS, 500), np.int64, device=device), threading.Barrier(THREADS)

    def work(i):
        start.wait()
        with fk.Stream(device):
            for _ in range(25):
                fk.add(out[i], row * i, out=out[i])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    assert out.tolist() == (25 * np.outer(range(THREADS), range(500))).tolist()


def test_threads_share_one_stream(device):
    stream, start = fk.Stream(device), threading.Barrier(THREADS)

    def work(i):
        with stream:
            start.wait()
            return fk.sum(fk.full(100, i, device=device)).item()

    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(work, range(THREADS))) == [100 * i for i in range(THREADS)]


def test_threads_race_to_open_the_device_and_then_leave_memory_flat(device):
    result = run_python(
        """
        import gc
        import resource
        import sys
        import threading
        from concurrent.futures import ThreadPoolExecutor

        import ferrokern as fk
        import numpy as np

        start, host = threading.Barrier(8), np.ones((16, 16), np.float32)

        def work(seed):
            start.wait()
            for _ in range(40):
                with fk.Stream():
                    x = fk.asarray(host) * seed
                    x[::2] = fk.from_dlpack(x)[::2]
                    total = fk.sum(x.T @ x.astype(np.float64), axis=0)
                assert fk.max(total).item() == 256 * seed * seed
                assert fk.add(host, host[0])[0, 0] == 2
                x.__dlpack__()
                try:
                    x + host[:3]
                except ValueError:
                    pass

        def measure(rounds):
            for _ in range(rounds):
                list(pool.map(work, range(8)))
            gc.collect()
            fk.synchronize()
            info = fk.memory_info()
            peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
            print(info.used, info.cached, sys.getallocatedblocks(), peak_bytes)

        with ThreadPoolExecutor(8) as pool:
            measure(rounds=2)
            measure(rounds=4)
        """,
        FERROKERN_DEVICE=device,
    )
    first, second = ([int(word) for word in line.split()] for line in result.stdout.splitlines())
    used, cached, objects, peak_bytes = np.subtract(second, first)
    assert first[0] == used == 0
    assert cached < 1 << 20
    # The second part is 1280 turns of the loop, so one object leaked in each would show.
    assert objects < 600
    assert peak_bytes < 16 << 20


@pytest.mark.parametrize("host", ["cpu", "sim"])
@pytest.mark.parametrize("function", [fk.sum, fk.matmul])
def test_other_threads_run_during_long_work_on_the_host(host, function):
    # Broadcasting gives any amount of work without the memory.
    length, seconds, ticks = 64, 0, 0
    while ticks < 10 and seconds < 2:
        length *= 2
        x = np.broadcast_to(np.ones(64), (length, 64))
        operands = (x.T, x) if function is fk.matmul else (x,)
        started = time.monotonic()
        ticks = ticks_during(lambda operands=operands: function(*operands, device=host))
        seconds = time.monotonic() - started
    assert ticks >= 10


@pytest.mark.gpu
@pytest.mark.parametrize(
    "wait",
    [
        fk.Array.numpy,
        lambda x: x[0].item(),
        repr,
        lambda x: fk.add(x, 1, out=np.empty(SIZE, np.float32)),
        lambda x: fk.asarray(x, device="cpu"),
        lambda x: x.__cuda_array_interface__,
        lambda _: fk.synchronize(),
        lambda _: fk.empty_cache("cuda"),
    ],
    ids=["numpy", "item", "repr", "out", "move", "interface", "synchronize", "empty_cache"],
)
def test_other_threads_run_during_a_wait_for_the_gpu(wait):
    for lap in laps():
        x = filled(0)
        with lap.stalled(DEFAULT_STREAM, host_waits=True):
            x += 1
            ticks = ticks_during(lambda x=x: wait(x))
    assert ticks >= 10


@pytest.mark.gpu
def test_other_threads_run_during_a_wait_for_a_stream():
    stream = fk.Stream("cuda")
    for lap in laps():
        with lap.stalled(stream.handle, host_waits=True):
            ticks = ticks_during(stream.synchronize)
    assert ticks >= 10


def driver(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def handle_from(name, *arguments):
    handle = ctypes.c_void_p()
    driver(name, ctypes.byref(handle), *arguments)
    return handle.value


def context_of(x):
    context_attribute, address = 1, ctypes.c_uint64(x.__cuda_array_interface__["data"][0])
    return handle_from("cuPointerGetAttribute", context_attribute, address)


@pytest.mark.gpu
@pytest.mark.parametrize("has_own_context", [False, True])
def test_the_primary_context_is_used_and_the_callers_is_left_current(has_own_context):
    fk.synchronize("cuda")
    fk.empty_cache("cuda")
    primary = handle_from("cuDevicePrimaryCtxRetain", 0)

    def work():
        own = handle_from("cuCtxCreate_v2", 0, 0) if has_own_context else None
        with fk.Stream("cuda"):
            x = fk.asarray(np.ones(100), device="cuda") + 1
        assert fk.sum(x).item() == 200
        assert context_of(x) == primary
        del x
        fk.empty_cache("cuda")
        assert handle_from("cuCtxGetCurrent") == own
        if own:
            driver("cuCtxDestroy_v2", ctypes.c_void_p(own))

    on_a_new_thread(work)
    driver("cuDevicePrimaryCtxRelease_v2", 0)

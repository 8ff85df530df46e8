"""Forking, and the end of the interpreter."""

import textwrap

import pytest

from support import run_python

PRELUDE = """
import multiprocessing
import os
import signal
import sys
import threading
import traceback

import ferrokern as fk
import numpy as np

def in_a_child(function):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0, "the child failed or hung"
        return
    signal.alarm(60)
    try:
        function()
        sys.stdout.flush()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
"""


def run(code, **env):
    return run_python(PRELUDE + textwrap.dedent(code), **env)


@pytest.mark.parametrize("host", ["cpu", "sim"])
def test_worker_threads_do_not_hang_a_child_or_a_grandchild(host):
    result = run(
        """
        x = fk.ones((512, 1024), np.float32)

        def work(generations):
            print(fk.sum(x + x).item(), (x[:128] @ x[:128].T)[0, 0].item(), flush=True)
            if generations:
                in_a_child(lambda: work(generations - 1))

        work(2)
        work(0)
        """,
        FERROKERN_DEVICE=host,
    )
    assert result.stdout.splitlines() == ["1048576.0 1024.0"] * 4


@pytest.mark.parametrize("host", ["cpu", "sim"])
def test_a_fork_while_other_threads_are_at_work(host):
    result = run(
        """
        x, stop = fk.ones(1 << 18, np.int8), threading.Event()

        def churn(size):
            while not stop.is_set():
                fk.sum(x[:size] + 1)
                fk.empty_cache()

        threads = [threading.Thread(target=churn, args=[size]) for size in (1, 100, None)]
        for thread in threads:
            thread.start()
        try:
            for _ in range(10):
                in_a_child(lambda: print(fk.sum(x + 1).item()))
        finally:
            stop.set()
        """,
        FERROKERN_DEVICE=host,
    )
    assert result.stdout.split() == [str(2 << 18)] * 10


def test_a_fork_in_the_middle_of_each_first_look_up():
    result = run(
        """
        import builtins

        def work():
            x = fk.asarray(np.arange(4.0)).reshape([2, 2])
            repr(x + np.float64(1)), fk.ones(1, "bfloat16").dtype
            return np.sum(x).item()

        def fork_and_import(name, *arguments, **keywords):
            builtins.__import__ = plain_import
            in_a_child(lambda: print(work()))
            module = plain_import(name, *arguments, **keywords)
            builtins.__import__ = fork_and_import
            return module

        plain_import, builtins.__import__ = builtins.__import__, fork_and_import
        work()
        builtins.__import__ = plain_import
        """,
        FERROKERN_DEVICE="cpu",
    )
    assert set(result.stdout.split()) == {"6.0"}


@pytest.mark.gpu
def test_the_gpu_and_fork():
    result = run(
        """
        # Importing started no driver, so this child is free to.
        in_a_child(lambda: print(fk.sum(fk.ones(3)).item()))

        arrays = [fk.ones(3), fk.Stream()]
        arrays += [arrays[0] + 1, arrays[0].__dlpack__()]

        def child():
            x = arrays[0]
            for use in x.numpy, lambda: x + 1, lambda: fk.ones(3), fk.Stream, fk.memory_info:
                try:
                    use()
                except fk.CudaError as error:
                    print("spawn" in str(error))
            arrays.clear()
            print([fk.sum(fk.ones(3, device=host)).item() for host in ("cpu", "sim")])

        in_a_child(child)
        print(fk.sum(arrays[2]).item())
        """,
        FERROKERN_DEVICE="cuda",
    )
    assert result.stdout.splitlines() == ["3.0", *["True"] * 5, "[3.0, 3.0]", "6.0"]


def test_a_spawned_worker_can_use_the_device(device):
    result = run(
        """
        x = fk.asarray([1, 2, 3])
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            y = pool.apply(fk.add, (x, x))
        print(y.tolist(), y.device == x.device)
        """,
        FERROKERN_DEVICE=device,
    )
    assert result.stdout == "[2, 4, 6] True\n"


def test_exit_with_everything_alive(device):
    result = run(
        """
        import atexit

        x = fk.ones((64, 64))
        stream = fk.Stream().__enter__()
        queued = (x @ x)[::2]
        capsules = [x.__dlpack__(), x.__dlpack__(max_version=(1, 0))]
        borrowed = fk.from_dlpack(np.ones(3))
        lent = np.from_dlpack(borrowed)
        lent_on = borrowed.__dlpack__()
        cycle = [x + 1, fk.from_dlpack(np.ones(3)), fk.Stream()]
        cycle.append(cycle)
        local = threading.local()
        local.array = x + 2

        class Late:
            def __del__(self, x=x, write=os.write):
                write(1, b"%d\\n" % (x + 3)[0, 0].item())

        late = Late()
        atexit.register(lambda: print(fk.sum(x).item(), flush=True))
        """,
        FERROKERN_DEVICE=device,
    )
    assert (result.stdout, result.stderr) == ("4096.0\n4\n", "")


def test_exit_while_daemon_threads_are_at_work(device):
    result = run(
        """
        started = threading.Barrier(4)

        def forever():
            x = fk.ones(1 << 14)
            fk.sum(x + np.ones(1 << 14)).item()
            started.wait()
            while True:
                with fk.Stream():
                    fk.sum(x + np.ones(1 << 14)).item()

        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        started.wait()
        """,
        FERROKERN_DEVICE=device,
    )
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("place", "partner"),
    [("cpu", "jax.numpy"), pytest.param("cuda", "cupy", marks=pytest.mark.gpu)],
)
def test_exit_with_memory_lent_both_ways(place, partner):
    pytest.importorskip(partner)
    result = run(
        f"""
        import torch
        import {partner} as partner

        x = fk.ones(1000, np.float32)
        lent = [torch.from_dlpack(x), partner.from_dlpack(x)]
        borrowed = [fk.asarray(array) for array in lent]
        lent_on = [torch.from_dlpack(view) for view in borrowed]
        capsules = [view.__dlpack__() for view in borrowed]
        results = [fk.add(array, x) for array in lent]
        with fk.Stream():
            # Nothing later asks whether this work is done, so its operand is still held at exit.
            x + partner.from_dlpack(x)
        """,
        FERROKERN_DEVICE=place,
        JAX_PLATFORMS="cpu",
    )
    assert result.stderr == ""

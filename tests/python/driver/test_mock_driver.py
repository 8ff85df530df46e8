"""What is asked of the driver, and what follows when it fails, seen through a stand-in for it."""

import pytest

from support.driver import why_cuda_is_refused
from support.kernels import SAXPY


def test_only_a_call_that_needs_a_gpu_opens_the_driver(simulate):
    lines = simulate(
        """
        def is_open():
            with open("/proc/self/maps") as maps:
                return "libcuda.so" in maps.read()

        print(is_open())
        for host in "cpu", "sim":
            fk.sum(fk.ones(3, device=host) + np.ones(3)).item()
        fk.synchronize()
        fk.empty_cache()
        print(is_open())
        print(fk.default_device(), fk.devices(), is_open())
        """
    )
    assert lines == ["False", "False", "cuda:0 ['cuda:0', 'cuda:1', 'cpu', 'sim'] True"]


# 46 and 999999 are not in cust's list of statuses, and it has no name for 803.
@pytest.mark.parametrize("status", [46, 100, 803, 999999])
def test_a_failure_to_start_keeps_its_number(mock_driver, status):
    reason = why_cuda_is_refused(LD_LIBRARY_PATH=mock_driver, cuInit=status)
    assert f"stand-in meaning (STAND_IN_NAME, {status})" in reason


def test_a_status_that_the_driver_cannot_describe(mock_driver):
    silent = {"cuGetErrorName": 1, "cuGetErrorString": 1}
    assert "803" in why_cuda_is_refused(LD_LIBRARY_PATH=mock_driver, cuInit=803, **silent)


def test_a_driver_without_gpus(mock_driver):
    assert "0 GPU" in why_cuda_is_refused(LD_LIBRARY_PATH=mock_driver, GPUS=0)


def test_a_gpu_that_is_too_old(mock_driver):
    reason = why_cuda_is_refused(LD_LIBRARY_PATH=mock_driver, ARCH=61)
    assert "sm_61" in reason
    assert "sm_75" in reason


def test_a_busy_gpu_is_an_error_and_not_a_reason_to_use_the_cpu(simulate):
    busy, free = simulate(
        """
        report(lambda: fk.empty(1).device)
        del os.environ["cuDevicePrimaryCtxRetain"]
        report(lambda: fk.empty(1).device)
        """,
        cuDevicePrimaryCtxRetain=46,
    )
    assert busy.startswith("CudaError")
    assert ", 46)" in busy
    assert free == "returned cuda:0"


def test_a_failed_load_names_both_versions_and_shows_the_log(simulate):
    failure, retry = simulate(
        """
        report(lambda: fk.ones(3).shape)
        del os.environ["cuModuleLoadDataEx"]
        report(lambda: fk.ones(3).shape)
        """,
        cuModuleLoadDataEx=222,
    )
    for part in "CudaError", ", 222)", "PTX has version", "CUDA 11.8", "the stand-in's log":
        assert part in failure
    assert retry == "returned (3,)"


def test_each_failing_call_is_an_error_that_leaks_nothing(simulate):
    functions = [
        "cuMemAlloc_v2",
        "cuMemcpyHtoDAsync_v2",
        "cuModuleGetFunction",
        "cuFuncSetAttribute",
        "cuLaunchKernel",
        "cuStreamCreate",
        "cuEventCreate",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuMemcpyDtoHAsync_v2",
        "cuStreamSynchronize",
    ]
    lines = simulate(
        f"""
        def work():
            x = fk.asarray(np.ones(3)) + 1
            with fk.Stream():
                return x.numpy().shape

        for function in {functions}:
            os.environ[function] = "912"
            report(work)
            del os.environ[function]
            fk.empty_cache()
            assert number("blocks") == fk.memory_info().used == 0, function
        report(work)
        """
    )
    assert [line for line in lines if ", 912)" not in line] == ["returned (3,)"]
    assert [line.split()[0] for line in lines[:-1]] == ["CudaError"] * len(functions)


def test_a_fault_asks_for_a_restart_and_the_exit_is_clean(simulate):
    (line,) = simulate(
        """
        with fk.Stream() as stream:
            x = fk.ones(3)
        for function in "StreamSynchronize StreamDestroy_v2 CtxSynchronize MemFree_v2".split():
            os.environ["cu" + function] = "700"
        report(x.numpy)
        """
    )
    assert ", 700)" in line
    assert "restart" in line


def test_a_full_gpu_has_its_cache_emptied_before_a_memory_error(simulate):
    retried, refused = simulate(
        """
        held = fk.empty(100)
        fk.empty(1000)
        report(lambda: fk.empty(10_000).size)
        also_held = fk.empty(100)
        report(lambda: fk.empty(100_000))
        """,
        BLOCKS=2,
    )
    assert retried == "returned 10000"
    for part in "MemoryError", "cuda:0", "800000 bytes", "1234", "5678":
        assert part in refused


@pytest.mark.parametrize("own", [0, 77])
def test_each_gpu_has_its_context_and_the_callers_is_put_back(simulate, own):
    lines = simulate(
        f"""
        context = ctypes.c_ulong({own})
        driver().cuCtxSetCurrent(context)
        for gpu in "cuda:0", "cuda:1":
            with fk.Stream(gpu):
                (fk.asarray(np.ones(3), device=gpu) + 1).numpy()
            fk.empty_cache()
            driver().cuCtxGetCurrent(ctypes.byref(context))
            print(number("launch_context"), context.value)
        """
    )
    assert lines == [f"100 {own}", f"101 {own}"]


def test_two_gpus(simulate):
    mixed, moved, missing = simulate(
        """
        first = fk.asarray([1, 2], device="cuda:0")
        second = fk.asarray(first, device="cuda:1")
        report(lambda: first + second)
        print(second.device, second.tolist(), second.__dlpack_device__())
        report(lambda: fk.empty(1, device="cuda:2"))
        """
    )
    assert mixed == "ValueError `b` is on cuda:1, but this call runs on cuda:0"
    assert moved == "cuda:1 [1, 2] (2, 1)"
    assert missing == "CudaError cuda:2 is not available: this machine has 2 GPU(s)"


def test_a_call_loads_only_the_kernel_that_it_needs_and_only_once(simulate):
    lines = simulate(
        """
        x = fk.empty(1000)
        for _ in range(3):
            x += 1
        print(number("loads"), number("launches"))
        """
    )
    assert lines == ["1 3"]


@pytest.mark.parametrize("card", [80, 90])
def test_a_warm_call_allocates_looks_up_and_loads_nothing(simulate, card):
    lines = simulate(
        f"""
        saxpy = fk.load({str(SAXPY)!r}).saxpy
        x, out, host = fk.empty(1000, "f4"), fk.empty(1000, "f4"), np.ones(3000, "f8")
        halves, singles, doubles = (fk.empty((2047, 2047), dtype) for dtype in ("f2", "f4", "f8"))
        calls = {{
            "add": lambda: x + x,
            "add of NumPy arrays": lambda: fk.add(host, host),
            "transposed add": lambda: singles + singles.T,
            "sum": lambda: fk.sum(singles).item(),
            "float16 matmul": lambda: halves @ halves,
            "float32 matmul": lambda: singles @ singles,
            "float64 matmul": lambda: doubles @ doubles,
            "matrix times vector": lambda: singles[0] @ singles,
            "user kernel": lambda: saxpy(2.0, x, x, out),
        }}

        def cost(call):
            counters = "launches", "allocations", "look_ups", "loads"
            before = [number(name) for name in counters]
            call()
            return [name for name, count in zip(counters, before) if number(name) > count]

        for name, call in calls.items():
            fk.empty_cache()
            print(name, *cost(call), "|", *cost(call))
        """,
        ARCH=card,
    )
    assert len(lines) == 9
    assert lines[0] == "add launches allocations look_ups loads | launches"
    assert [line for line in lines if not line.endswith(" look_ups loads | launches")] == []


@pytest.mark.parametrize("setting", [{}, {"cuMemHostAlloc": 2}], ids=["pinned", "cannot pin"])
def test_small_copies_to_the_host_bring_each_thread_its_own_bytes(simulate, setting):
    lines = simulate(
        """
        from concurrent.futures import ThreadPoolExecutor

        def comes_back(size):
            original = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
            array = fk.asarray(original, device="cuda")
            return all(np.array_equal(array.numpy(), original) for _ in range(300))

        print(*ThreadPoolExecutor(4).map(comes_back, [1, 4095, 4096, 4097]))
        """,
        **setting,
    )
    assert lines == ["True True True True"]


@pytest.mark.parametrize("stream", [None, 555])
def test_a_result_does_not_keep_a_borrowed_operand_alive(simulate, stream):
    lines = simulate(
        f"""
        import weakref

        class Foreign:
            memory = fk.empty(3)
            __cuda_array_interface__ = memory.__cuda_array_interface__ | dict(stream={stream})

        foreign = Foreign()
        watch, result = weakref.ref(foreign), fk.negative(foreign)
        del foreign
        fk.synchronize()
        print(watch())
        """
    )
    assert lines == ["None"]


def test_a_forked_child_is_told_to_use_spawn(simulate):
    *refusals, child, parent = simulate(
        """
        x = fk.asarray([1, 2])
        if os.fork() == 0:
            for use in x.numpy, lambda: x + 1, lambda: fk.add(np.ones(2), 1), fk.Stream:
                report(use)
            print([fk.sum([1, 2], device=host).item() for host in ("cpu", "sim")])
        else:
            assert os.wait()[1] == 0
            print(x.tolist())
        """
    )
    assert [line.startswith("CudaError") and "`spawn`" in line for line in refusals] == [True] * 4
    assert (child, parent) == ("[3, 3]", "[1, 2]")


def test_so_is_one_that_was_forked_while_the_driver_was_starting(simulate):
    refusal, child, parent = simulate(
        """
        import signal

        @ctypes.CFUNCTYPE(None)
        def fork():
            hook.value = None
            if os.fork() == 0:
                signal.alarm(20)
                report(lambda: fk.ones(1))
                print(fk.sum([1, 2], device="cpu").item(), flush=True)
                os._exit(0)
            os.wait()

        hook = ctypes.c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "while_starting")
        hook.value = ctypes.cast(fork, ctypes.c_void_p).value
        print(fk.ones(1).device)
        """
    )
    assert refusal.startswith("CudaError")
    assert "`spawn`" in refusal
    assert (child, parent) == ("3", "cuda:0")


def test_so_is_the_child_of_another_librarys_user(simulate):
    (line,) = simulate("report(lambda: fk.ones(1))", cuInit=3)
    assert line.startswith("CudaError")
    assert "`spawn`" in line

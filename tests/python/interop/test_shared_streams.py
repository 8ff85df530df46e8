"""Arrays that PyTorch or CuPy has too: their streams, their allocators and their CUDA graphs."""

import textwrap

import numpy as np
import pytest
import torch

import ferrokern as fk
import ferrokern.torch
from support import run_python
from support.races import DEFAULT_STREAM, SIZE, collector_paused, distinct, filled, laps


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


def exported():
    x = filled(0)
    return x, torch.from_dlpack(x)


def exported_by_the_interface():
    x = filled(0)
    return x, torch.as_tensor(x, device="cuda")


def viewed():
    t = torch.zeros(SIZE, device="cuda")
    return fk.asarray(t), t


every_sharing = pytest.mark.parametrize("share", [exported, exported_by_the_interface, viewed])


@pytest.mark.gpu
class TestRaces:
    @every_sharing
    @pytest.mark.parametrize(
        ("is_shared_inside", "is_read_inside"), [(True, True), (False, True), (True, False)]
    )
    def test_we_follow_torchs_write(self, share, is_shared_inside, is_read_inside):
        side, default = torch.cuda.Stream(), torch.cuda.default_stream()
        for lap in laps():
            with torch.cuda.stream(side if is_shared_inside else default):
                x, t = share()
            with lap.stalled(side.cuda_stream):
                with torch.cuda.stream(side):
                    t += lap.value
                with torch.cuda.stream(side if is_read_inside else default):
                    total = fk.sum(x)
            assert total.item() == SIZE * lap.value

    @every_sharing
    def test_torch_follows_our_write(self, share):
        side = torch.cuda.Stream()
        for lap in laps():
            x, t = share()
            with lap.stalled(DEFAULT_STREAM), torch.cuda.stream(side):
                x += lap.value
                result = t + 1
            assert distinct(result) == {lap.value + 1}

    @every_sharing
    def test_our_stream_follows_torchs_default_one(self, share):
        ours = fk.Stream("cuda")
        for lap in laps():
            with torch.cuda.stream(torch.cuda.Stream()):
                x, t = share()
            with lap.stalled(DEFAULT_STREAM), ours:
                t += lap.value
                result = x.copy()
            assert distinct(result) == {lap.value}

    @every_sharing
    def test_a_copy_to_the_host_follows(self, share):
        side = torch.cuda.Stream()
        for lap in laps():
            x, t = share()
            with lap.stalled(side.cuda_stream, host_waits=True), torch.cuda.stream(side):
                t += lap.value
                assert distinct(x) == {lap.value}

    @pytest.mark.filterwarnings("ignore:Dynamo does not know")
    def test_a_compiled_function_follows_the_stream_of_each_run(self):
        x, t = exported()
        compiled = torch.compile(lambda t, step: (t.copy_(step), fk.sum(x))[1], backend="aot_eager")
        for lap in laps():
            side, step = torch.cuda.Stream(), torch.full_like(t, lap.value)
            with lap.stalled(side.cuda_stream), torch.cuda.stream(side):
                total = compiled(t, step)
            assert total.item() == SIZE * lap.value

    def test_a_replay_follows_the_stream_that_is_current_then(self):
        side = torch.cuda.Stream()
        t, out = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
        with fk.Graph() as graph:
            fk.add(t, 1, out=out)
        for lap in laps():
            with lap.stalled(side.cuda_stream), torch.cuda.stream(side):
                t.fill_(lap.value)
                graph.replay()
                result = out.clone()
            assert distinct(result) == {lap.value + 1}

    @pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
    def test_we_follow_cupys_write(self, cupy, protocol):
        side = cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            x = filled(0)
            array = getattr(cupy, protocol)(x)
            with lap.stalled(side.ptr), side:
                array.fill(lap.value)
                total = fk.sum(x)
            assert total.item() == SIZE * lap.value

    def test_a_cupy_array_from_a_side_stream_is_freed_after_a_call(self, cupy):
        side = cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            with side:
                array = cupy.full(SIZE, lap.value, np.float32)
            with lap.stalled(DEFAULT_STREAM):
                result = fk.add(array, 1)
                del array
                with side:
                    litter = [cupy.full(SIZE, -1, np.float32) for _ in range(4)]
            del litter
            assert distinct(result) == {lap.value + 1}

    def test_an_array_outlives_the_stream_that_it_was_exported_for(self, cupy):
        x, owner = filled(1), cupy.cuda.Stream(non_blocking=True)
        with torch.cuda.stream(torch.cuda.ExternalStream(owner.ptr)):
            torch.from_dlpack(x)
        del owner
        assert distinct(x + 1) == {2}
        with cupy.cuda.Stream(non_blocking=True):
            cupy.from_dlpack(x)
        assert distinct(x + 2) == {3}


@pytest.mark.gpu
def test_the_cuda_malloc_async_backend():
    run_python(
        """
        import warnings
        import torch
        import ferrokern as fk

        warnings.filterwarnings("error", ".*record_stream")
        assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
        t = torch.from_dlpack(fk.ones(4, "float32", device="cuda"))
        assert fk.add(t, torch.ones_like(t), out=t).tolist() == [2] * 4
        assert fk.sum(t).item() == fk.sum(fk.asarray(t)).item() == 8
        """,
        PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync",
    )


@pytest.mark.gpu
class TestTorchsGraphs:
    def test_one_keeps_our_temporary_array(self):
        def add_two(x, out):
            temporary = fk.empty(SIZE, "float32", device="cuda")
            fk.add(x, 1, out=temporary)
            fk.add(temporary, 1, out=out)

        operator = ferrokern.torch.op("test::add_two", add_two, outputs=lambda x: x.new_empty(SIZE))
        x, graph = torch.zeros(SIZE, device="cuda"), torch.cuda.CUDAGraph()
        operator(x)
        fk.synchronize("cuda")
        with torch.cuda.graph(graph):
            result = operator(x)
        fk.synchronize("cuda")
        litter = [filled(-1) for _ in range(4)]
        x.fill_(5)
        graph.replay()
        assert distinct(result) == {7}
        assert all(distinct(array) == {-1} for array in litter)

    def test_an_exported_array_is_still_an_operand_in_a_capture(self):
        (x, t), graph = exported(), torch.cuda.CUDAGraph()
        ones = torch.ones_like(t)
        fk.add(ones, x)
        fk.synchronize("cuda")
        with torch.cuda.graph(graph):
            result = fk.add(ones, x)
        x += 2
        graph.replay()
        assert distinct(result) == {3}

    @every_sharing
    def test_work_that_a_capture_would_miss_is_refused(self, share):
        x, t = share()
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            t += 1
            with pytest.raises(ValueError, match="outside the CUDA graph"):
                x += 1


@pytest.mark.gpu
@pytest.mark.parametrize("hoarder", ["torch", "cupy", "ferrokern"])
def test_one_librarys_cache_makes_room_for_the_others(cupy, hoarder):
    # Two of these never fit. What stays free is for tests in other processes.
    size = fk.memory_info("cuda").free * 55 // 100
    count = size // 8
    one = {"torch": torch.ones(1, dtype=torch.float64, device="cuda"), "cupy": cupy.ones(1)}
    allocate = {
        "torch": lambda: fk.negative(one["torch"].expand(count)),
        "cupy": lambda: fk.negative(cupy.broadcast_to(one["cupy"], (count,))),
        "ferrokern": lambda: fk.full(count, -1.0, device="cuda"),
    }
    try:
        with collector_paused():
            for other in sorted(allocate.keys() - {hoarder}):
                allocate[hoarder]()
                assert fk.min(allocate[other]()[-4:]).item() == -1
    finally:
        fk.empty_cache("cuda")
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


# As much of CuPy as ferrokern asks about.
MOCK_CUPY = """
import contextlib, sys, types

class Stream:
    ptr = 0

def free_all_blocks():
    print("emptied")
    os.environ["BLOCKS"] = os.environ.get("BLOCKS_AFTERWARDS", "1000")

current, cupy = Stream(), types.ModuleType("cupy")
cupy.get_default_memory_pool = lambda: types.SimpleNamespace(free_all_blocks=free_all_blocks)
cupy.cuda = types.SimpleNamespace(
    Stream=Stream,
    Device=contextlib.nullcontext,
    get_allocator=lambda: None,
    get_current_stream=lambda ordinal: current,
)
sys.modules["cupy"] = cupy

def waits_of(call):
    before = number("waits")
    call()
    return number("waits") - before
"""


class TestWithAMockDriver:
    @pytest.fixture
    def beside_cupy(self, simulate):
        return lambda code, **env: simulate(MOCK_CUPY + textwrap.dedent(code), **env)

    def test_only_a_shared_array_is_ordered_with_other_streams(self, beside_cupy):
        lines = beside_cupy(
            """
            private, early, late = fk.empty(3), fk.empty(3), fk.empty(3)
            early.__dlpack__()
            for handle in 0, 77, 0:
                current.ptr = handle
                late.__dlpack__(stream=handle) if handle else None
                print(*(waits_of(lambda: x + 1) for x in (private, early, late)))
            """
        )
        assert lines == ["0 0 0", "0 2 2", "0 0 2"]

    def test_a_library_that_is_still_being_imported_is_asked_again_later(self, beside_cupy):
        lines = beside_cupy(
            """
            cuda, current.ptr = vars(cupy).pop("cuda"), 77
            cupy.__spec__ = types.SimpleNamespace(_initializing=True)
            x = fk.empty(3)
            x.__dlpack__()
            print(waits_of(lambda: x + 1))
            cupy.cuda = cuda
            print(waits_of(lambda: x + 1))
            """
        )
        assert lines == ["0", "2"]

    def test_a_stream_that_may_be_destroyed_is_not_remembered(self, beside_cupy):
        code = "x = fk.empty(3); x.__dlpack__(stream=77); print(waits_of(lambda: x + 1))"
        assert beside_cupy(code) == ["0"]

    def test_small_operands_are_held_and_let_go_in_batches(self, simulate):
        lines = simulate(
            """
            import weakref

            class Foreign:
                memory = fk.empty(3)
                __cuda_array_interface__ = memory.__cuda_array_interface__

            out, alive, before = fk.empty(3), weakref.WeakSet(), number("questions")
            for _ in range(100):
                alive.add(operand := Foreign())
                fk.negative(operand, out=out)
            del operand
            print(len(alive), number("questions") - before)
            fk.synchronize()
            print(len(alive))
            """
        )
        assert lines == ["4 3", "0"]

    def test_a_captured_graph_keeps_an_array_until_it_is_destroyed(self, simulate):
        lines = simulate(
            """
            with fk.Stream():
                fk.ones(512, "uint8")
            for step in fk.synchronize, driver().destroy_captured_graph:
                step()
                fk.empty_cache()
                print(fk.memory_info().used, number("blocks"))
            """,
            CAPTURING=1,
        )
        assert lines == ["512 1", "0 0"]

    @pytest.mark.parametrize(
        ("setting", "expected"),
        [
            ({"BLOCKS": 0}, ["emptied", "returned"]),
            ({"BLOCKS": 0, "BLOCKS_AFTERWARDS": 0}, ["emptied", "MemoryError"]),
            ({"FERROKERN_MEMORY_LIMIT": 4096}, ["MemoryError"]),
        ],
    )
    def test_a_full_gpu_has_other_caches_emptied(self, beside_cupy, setting, expected):
        lines = beside_cupy("report(lambda: fk.empty(1000).shape)", **setting)
        assert [line.split()[0] for line in lines] == expected

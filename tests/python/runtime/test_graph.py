"""`fk.Graph`: work that is recorded once, and runs only when it is replayed."""

import _thread
import os
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ferrokern as fk
from support.closures import checked_sum, fused, norm2
from support.compare import assert_same, full_name
from support.devices import on_every_architecture
from support.dtypes import small_integers
from support.kernels import KERNELS, assert_place, ramp, refused, zeros
from support.layouts import DEVICE
from support.oracle import exact_product
from support.races import collector_paused, distinct

# JAX reads this when it first opens the GPU, and would otherwise take most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

MIB = 1 << 20


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "arguments.rs")


@pytest.fixture
def x(device):
    return DEVICE(ramp(3), device)


@pytest.fixture
def other(device):
    return "sim" if device == "cpu" else "cpu"


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def recorded(work):
    with fk.Graph() as graph:
        work()
    return graph


def counter(array):
    return recorded(lambda: fk.add(array, 1, out=array))


def replay_and_wait(graph, device):
    graph.replay(2)
    fk.synchronize(device)


def check_replays(device, work, shapes, dtype, expected=None):
    """Each replay computes from the operands as they are then, as a plain call would."""
    operands = [fk.zeros(shape, dtype, device=device) for shape in shapes]
    with fk.Graph() as graph:
        result = work(*operands)
    for lap in range(2):
        values = [small_integers(shape, dtype, 10 * lap + i) for i, shape in enumerate(shapes)]
        for operand, value in zip(operands, values, strict=True):
            operand[...] = value
        graph.replay()
        found = result.numpy()
        assert_same(found, expected(*values) if expected else work(*operands), signed_zeros=False)


class TestReplay:
    def test_nothing_runs_until_then(self, kernels, x):
        y, total = x.copy(), fk.sum(x)
        with fk.Graph() as graph:
            x += 1
            kernels.accumulate(x, y)
            fk.sum(y, out=total)
            fk.matmul(x[None], y, out=y[:1])
            fk.synchronize()
        assert (x.tolist(), y.tolist(), total.item()) == ([1, 2, 3], [1, 2, 3], 6)
        assert graph.replay() is None
        assert (x.tolist(), y.tolist(), total.item()) == ([2, 3, 4], [49, 5, 7], 15)

    @pytest.mark.parametrize("times", [0, 1, 2, 7, 300, np.int64(3)], ids=str)
    def test_so_many_times(self, x, times):
        counter(x).replay(times=times)
        assert_same(x, ramp(3) + int(times))

    def test_the_steps_keep_their_order(self, device):
        number, expected = fk.ones(1000, np.uint64, device=device), 1
        with fk.Graph() as graph:
            for step in range(50):
                number *= 3
                number += step
        graph.replay(2)
        for step in [*range(50)] * 2:
            expected = (3 * expected + step) % 2**64
        assert distinct(number) == {expected}

    def test_work_after_the_block_runs_at_once(self, x):
        with fk.Graph() as graph:
            y = x * 2
        y[...] = 7
        y += 1
        assert y.tolist() == [8, 8, 8]
        graph.replay()
        assert y.tolist() == [2, 4, 6]

    def test_a_new_array_is_filled_anew_each_time(self, device, x):
        with fk.Graph() as graph:
            total = fk.zeros(3, np.float32, device=device)
            total += x
        graph.replay(3)
        assert total.tolist() == [1, 2, 3]

    def test_numbers_are_those_of_the_recording(self, kernels, device, x):
        factor, point, out = np.array(2, np.float32), ramp(3), fk.zeros(2, "f4", device=device)
        with fk.Graph() as graph:
            scaled = x * factor * np.float32(5)
            kernels.transform(ramp(2, 3), point, out)
        factor[...] = point[...] = 0
        graph.replay()
        assert (scaled.tolist(), out.tolist()) == ([10, 20, 30], [14, 32])

    def test_no_work(self, x):
        for graph in recorded(lambda: None), counter(x[:0]):
            graph.replay(2**62)
            assert repr(graph) == "<ferrokern.Graph with no work>"

    def test_it_shows_its_device(self, device, x):
        assert repr(counter(x)) == f"<ferrokern.Graph on {full_name(device)}>"

    @pytest.mark.parametrize("device", ["cpu", "sim"])
    def test_ctrl_c_ends_a_long_one(self, x, interruptible):
        graph, timer = counter(x), threading.Timer(0.2, _thread.interrupt_main)
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            graph.replay(2**62)
        timer.join()
        assert x[0].item() > 1


OPERATIONS = {
    "broadcast": (lambda a, b: fk.maximum(a * b, 1) - b, [(37, 1), (41,)]),
    "transposed": (lambda a, b: a + b.T, [(131, 70), (70, 131)]),
    "converted": (lambda a: fk.exp(a.astype(np.int8)[::-1]) + a, [(1001,)]),
    "reshaped": (lambda a: a.T.reshape(-1).copy(), [(5, 7)]),
    "overlapping": (lambda a: fk.add(b := a.copy(), b[::-1], out=b), [(3000,)]),
    "filled": (lambda a: fk.full(5, a[0], device=a.device), [(2,)]),
    "scalar on the device": (lambda a: a * fk.sum(a), [(33,)]),
    "short rows": (lambda a: fk.max(a, axis=1), [(300, 5)]),
    "split sum": (fk.sum, [(300_001,)]),
    "split search": (fk.argmax, [(300_001,)]),
    "split columns": (lambda a: fk.mean(a, axis=0), [(3001, 35)]),
    "sum of nothing": (lambda a: fk.sum(a, axis=0), [(0, 3)]),
    "product of nothing": (fk.matmul, [(2, 0), (0, 3)]),
    "elementwise closure": (fused, [(5, 1), (7,), ()]),
    "reduction closure": (norm2, [(100_003,)]),
}

# Direct, tiled, with a split of K, thin, a batch, and with vectors.
PRODUCTS = [
    [(5, 7), (7, 9)],
    [(65, 75), (75, 127)],
    [(64, 128), (128, 72)],
    [(17, 1543), (1543, 23)],
    [(15, 67), (67, 521)],
    [(3, 21, 35), (35, 19)],
    [(37, 531), (531,)],
    [(4099,), (4099, 16)],
    [(35_001,), (35_001,)],
]


class TestWork:
    @pytest.mark.parametrize(("work", "shapes"), OPERATIONS.values(), ids=OPERATIONS)
    def test_operations(self, device, work, shapes):
        check_replays(device, work, shapes, np.float32)

    @on_every_architecture
    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
    def test_products(self, device, dtype):
        for shapes in PRODUCTS:
            check_replays(device, fk.matmul, shapes, dtype, exact_product)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int32"])
    def test_products_on_cpu(self, dtype):
        for shapes in PRODUCTS:
            check_replays("cpu", fk.matmul, shapes, dtype, exact_product)

    @pytest.mark.gpu
    @pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
    def test_products_with_the_largest_tiles(self, dtype):
        check_replays("cuda", fk.matmul, [(2040, 584), (584, 2024)], dtype, exact_product)

    def test_views_and_rows(self, device):
        lower = fk.load(KERNELS / "rows.rs").lower

        def work(a):
            out, sums, tops = (fk.empty(n, "f4", device=device) for n in [(5, 300), (5, 1), (5, 1)])
            lower(a.T, out, sums, tops, grid=2, block=40)
            return out + tops + sums

        check_replays(device, work, [(300, 5)], np.float32, lambda a: (a + a.sum(0)).T)

    def test_a_launch_keeps_its_configuration(self, device):
        launches = fk.load(KERNELS / "launch.rs")
        threads, size = (fk.zeros(1, np.uint32, device=device) for _ in range(2))
        with fk.Graph() as graph:
            launches.count_threads(threads, grid=(2, 3, 4), block=(5, 3, 2))
            launches.shared_size(size, block=1, shared_bytes=64 << 10)
        launches.shared_size(size, block=1, shared_bytes=4)
        graph.replay(2)
        assert (threads.item(), size.item()) == (2 * 720, 64 << 10)

    def test_every_stream_is_recorded(self, kernels, device, x):
        total, stream = x.copy(), fk.Stream(device)
        with fk.Stream(device), fk.Graph() as graph:
            x += 1
            with fk.Stream(device):
                x *= 2
            kernels.accumulate(x, total, stream=stream)
        assert (x.tolist(), total.tolist()) == ([1, 2, 3], [1, 2, 3])
        with stream:
            graph.replay()
        assert total.tolist() == [5, 8, 11]

    def test_a_panic_comes_from_each_replay_that_has_one(self, kernels, device):
        keys, counts = DEVICE(np.uint32([5]), device), fk.zeros(2, np.uint32, device=device)
        graph = recorded(lambda: kernels.count(keys, counts, grid=1))
        fk.synchronize(device)
        for _ in range(2):
            with pytest.raises(fk.KernelPanic) as caught:
                replay_and_wait(graph, device)
            assert_place(caught.value, KERNELS / "arguments.rs", "counts[keys[i]")
        keys[...] = 1
        graph.replay(3)
        assert counts.tolist() == [0, 3]

    @pytest.mark.parametrize(
        "make", [fk.sqrt, fk.Array.copy, lambda x: fk.empty(x.shape, x.dtype, device=x.device)]
    )
    def test_a_new_array_holds_zeros_until_the_first_replay(self, device, make):
        x = fk.ones(1000, np.float32, device=device)
        # These go back to the pool, and the next array has the memory of one.
        assert fk.sum(x + x + x).item() == 3000
        with fk.Graph():
            new = make(x)
        assert_same(new, np.zeros(1000, np.float32))

    def test_so_does_a_new_tensor(self, place):
        x = torch.ones(1000, device=place)
        assert (x + x + x).sum().item() == 3000
        with fk.Graph() as graph:
            new = fk.add(x, 1)
        assert not new.any()
        graph.replay()
        assert (new == 2).all()

    def test_a_closures_panic(self, device):
        values = fk.full(3, -1, np.int32, device=device)
        graph = recorded(lambda: checked_sum(values))
        with pytest.raises(fk.KernelPanic):
            replay_and_wait(graph, device)


class TestMemory:
    @pytest.fixture
    def used(self, device):
        with collector_paused():
            fk.empty_cache(device)
            before = fk.memory_info(device).used
            yield lambda: fk.memory_info(device).used - before

    def test_arrays_and_temporaries_last_as_long_as_the_graph(self, device, used):
        source, out = (fk.ones(MIB, np.uint8, device=device) for _ in range(2))
        with fk.Graph() as graph:
            fk.add(source * 3, out, out=out)
        del source
        assert used() == 3 * MIB
        others = [fk.full(MIB, 100, np.uint8, device=device) for _ in range(2)]
        graph.replay(2)
        assert [distinct(array[::999]) for array in [out, *others]] == [{7}, {100}, {100}]
        del others
        assert used() == 3 * MIB
        del graph
        assert used() == MIB

    def test_products_share_their_padded_copies(self, device, used):
        factors = [fk.full((130, 130), n, np.float16, device=device) for n in range(1, 6)]
        outs, held = [fk.empty((130, 130), np.float16, device=device) for _ in factors], []
        for count in (1, 5):
            with fk.Graph() as graph:
                for factor, out in zip(factors[:count], outs, strict=False):
                    fk.matmul(factor, factors[0], out=out)
            held.append(used())
        graph.replay(2)
        assert [distinct(out.reshape(-1)) for out in outs] == [{130 * n} for n in range(1, 6)]
        assert held[0] == held[1]

    def test_a_result_outlives_its_graph(self, x):
        with fk.Graph() as graph:
            result = x + 1
        graph.replay()
        del graph
        result *= 2
        assert result.tolist() == [4, 6, 8]

    def test_a_recording_that_raises_keeps_nothing(self, device, used):
        graph = fk.Graph()
        with pytest.raises(ValueError, match="broadcast"), graph:
            fk.ones(MIB, np.uint8, device=device) + fk.ones(2, device=device)
        assert used() == 0

    def test_a_borrowed_array_lasts_as_long_as_the_graph(self):
        memory = ramp(3)
        watch, graph = weakref.ref(memory), counter(fk.from_dlpack(memory))
        del memory
        graph.replay()
        assert watch().tolist() == [2, 3, 4]
        del graph
        assert watch() is None

    def test_a_kernel_outlives_its_module(self, device, x):
        out = x.copy()
        graph = recorded(lambda: fk.load(KERNELS / "saxpy.rs").saxpy(2.0, x, x, out))
        graph.replay()
        assert out.tolist() == [3, 6, 9]


HOST_ARRAYS = {
    "operand": ("b", lambda x: x + ramp(3)),
    "one element": ("b", lambda x: x + ramp(1)),
    "list": ("a", lambda x: fk.add([1, 2, 3], x)),
    "out": ("out", lambda x: fk.negative(x, out=zeros(3))),
    "out without axes": ("out", lambda x: fk.sum(x, out=zeros())),
    "reduction": ("x", lambda x: fk.sum(ramp(3), device=x.device)),
    "matmul": ("b", lambda x: x @ ramp(3)),
    "assignment": ("value", lambda x: x.__setitem__(..., zeros(3))),
    "asarray": ("data", lambda x: fk.asarray(ramp(3), device=x.device)),
}

READS = {
    "numpy": fk.Array.numpy,
    "numpy into": lambda x: x.numpy(out=zeros(3)),
    "item": lambda x: x[0].item(),
    "tolist": fk.Array.tolist,
    "bool": lambda x: bool(x[0]),
    "asarray": np.asarray,
    "pickle": pickle.dumps,
}


class TestRefusals:
    @pytest.mark.parametrize(("name", "call"), HOST_ARRAYS.values(), ids=HOST_ARRAYS)
    def test_a_host_array_is_named(self, x, name, call):
        with fk.Graph() as graph, refused(ValueError, f"{name}(?=`)", "host", "graph"):
            call(x)
        assert "no work" in repr(graph)
        assert x.tolist() == [1, 2, 3]

    def test_a_kernels_host_array_is_named(self, kernels, x):
        target = zeros(3)
        with fk.Graph() as graph:
            for source in ramp(3), [1, 2, 3]:
                with refused(ValueError, "scale", "source", "host", "graph"):
                    kernels.scale(2, source, x)
            with refused(ValueError, "broadcast", "single", "host", "graph"):
                kernels.broadcast(zeros(), x)
            with refused(ValueError, "scale", "target", "host", "graph"):
                kernels.scale(2, x, target)
        graph.replay()
        assert (x.tolist(), target.tolist()) == ([1, 2, 3], [0, 0, 0])

    @pytest.mark.parametrize("read", READS.values(), ids=READS)
    def test_reading_values_raises_and_the_recording_goes_on(self, x, read):
        with fk.Graph() as graph:
            x += 1
            with refused(ValueError, "graph", "replay"):
                read(x)
            x *= 2
        graph.replay()
        assert x.tolist() == [4, 6, 8]

    @pytest.mark.parametrize("shape", [(3,), ()], ids=str)
    def test_a_copy_from_another_device(self, device, other, shape):
        source = fk.ones(shape, device=other)
        with fk.Graph(), refused(ValueError, "graph"):
            fk.asarray(source, device=device)

    def test_a_kernels_arguments_are_checked_when_it_is_recorded(self, kernels, x):
        with fk.Graph() as graph:
            with refused(ValueError, "scale", "source", "target", "overlap"):
                kernels.scale(2, x, x)
            with refused(ValueError, "scale", "block"):
                kernels.scale(2, x[:1], x[1:2], block=2000)
        assert "no work" in repr(graph)

    def test_work_on_two_devices(self, device, other, x):
        y, graph = fk.ones(3, device=other), fk.Graph()
        with refused(ValueError, "one device", device, other), graph:
            x += 1
            y += 1
        with pytest.raises(RuntimeError, match="cannot be replayed"):
            graph.replay()
        assert (x.tolist(), y.tolist()) == ([1, 2, 3], [1, 1, 1])

    def test_an_exception_in_the_block(self, x):
        def work():
            x[...] = 0
            raise KeyError

        with pytest.raises(KeyError), fk.Graph() as graph:
            work()
        with pytest.raises(RuntimeError, match="recording raised"):
            graph.replay()
        assert (x + 1).tolist() == [2, 3, 4]

    def test_nesting(self, x):
        with fk.Graph() as graph:
            for inner in fk.Graph(), graph:
                with pytest.raises(RuntimeError, match="already recording"), inner:
                    x *= 2
            x += 1
        assert x.tolist() == [1, 2, 3]
        graph.replay()
        assert x.tolist() == [2, 3, 4]

    def test_a_second_recording(self, x):
        graph = counter(x)
        with pytest.raises(RuntimeError, match="only once"), graph:
            x *= 2
        graph.replay()
        assert x.tolist() == [2, 3, 4]

    def test_a_replay_too_early(self, x):
        graph, finished = fk.Graph(), counter(x)
        with pytest.raises(RuntimeError, match="not been recorded"):
            graph.replay()
        with graph:
            with pytest.raises(RuntimeError, match="still being recorded"):
                graph.replay()
            with pytest.raises(ValueError, match="while another is recorded"):
                finished.replay()
        assert x.tolist() == [1, 2, 3]

    @pytest.mark.parametrize(
        ("times", "error"),
        [(-1, ValueError), (1.0, TypeError), (None, TypeError), (2**64, OverflowError)],
    )
    def test_times_that_cannot_be(self, x, times, error):
        with pytest.raises(error):
            counter(x).replay(times)
        assert x.tolist() == [1, 2, 3]

    def test_it_cannot_be_pickled(self):
        with pytest.raises(TypeError, match="Graph"):
            pickle.dumps(fk.Graph())


class TestThreads:
    def test_other_threads_run_at_once(self, x):
        y, finished = x.copy(), counter(x)
        with ThreadPoolExecutor(1) as pool, fk.Graph() as graph:
            doubled = y * 2
            assert pool.submit(lambda: (y + ramp(3)).tolist()).result() == [2, 4, 6]
            assert pool.submit(lambda: fk.add(y, 1, out=doubled).tolist()).result() == [2, 3, 4]
            pool.submit(finished.replay).result()
        graph.replay()
        assert (x.tolist(), doubled.tolist()) == ([2, 3, 4], [2, 4, 6])

    def test_several_record_at_once(self, device):
        barrier = threading.Barrier(4, timeout=60)

        def record(step):
            total = fk.zeros(3, device=device)
            with fk.Graph() as graph:
                barrier.wait()
                total += step
                barrier.wait()
            return graph, total

        with ThreadPoolExecutor(4) as pool:
            graphs, totals = zip(*pool.map(record, range(1, 5)), strict=True)
        for times, graph in enumerate(graphs):
            graph.replay(times)
        assert [distinct(total) for total in totals] == [{0}, {2}, {6}, {12}]

    def test_several_replay_one_graph(self, kernels, device):
        keys, counts = (fk.zeros(size, np.uint32, device=device) for size in (100, 1))
        graph = recorded(lambda: kernels.count(keys, counts, grid=2))

        def replay(times):
            with fk.Stream(device):
                graph.replay(times)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(replay, [10] * 16))
        assert counts.item() == 100 * 10 * 16

    def test_a_block_that_ends_on_another_thread(self, x):
        def record():
            with fk.Graph() as graph:
                fk.add(x, 1, out=x)
                yield graph

        steps = record()
        graph = next(steps)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(list, steps).result()
        graph.replay()
        counter(x).replay()
        assert x.tolist() == [3, 4, 5]


class TestOtherLibraries:
    @pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
    def place(self, request):
        return request.param

    def test_torch(self, kernels, place):
        source, total = torch.ones(3, device=place), torch.zeros(3, device=place)
        with fk.Graph() as graph:
            # The temporary is PyTorch's, and only the graph keeps it from the next tensor.
            result = fk.add(fk.multiply(source, 2), 1)
            kernels.accumulate(result, total)
        others = [torch.zeros(3, device=place) for _ in range(8)]
        source += torch.arange(3, device=place)
        graph.replay(2)
        assert isinstance(result, torch.Tensor)
        assert (result.tolist(), total.tolist()) == ([3, 5, 7], [6, 10, 14])
        assert not torch.stack(others).any()

    @pytest.mark.gpu
    def test_cupy(self, kernels):
        cupy = pytest.importorskip("cupy")
        source, total = cupy.ones(3, np.float32), cupy.zeros(3, np.float32)
        with fk.Graph() as graph:
            result = fk.add(fk.multiply(source, 2), 1)
            kernels.accumulate(result, total)
        others = [cupy.zeros(3, np.float32) for _ in range(8)]
        source[...] = cupy.asarray(ramp(3))
        graph.replay(2)
        assert isinstance(result, cupy.ndarray)
        assert (result.tolist(), total.tolist()) == ([3, 5, 7], [6, 10, 14])
        assert not any(array.get().any() for array in others)

    def test_jax_arrays_are_operands_but_never_results(self, place):
        import jax

        array, out = jax.device_put(ramp(3), jax.devices(place)[0]), DEVICE(zeros(3), place)
        with fk.Graph() as graph:
            with refused(ValueError, "graph", "result", "asarray"):
                fk.add(array, 1)
            fk.add(fk.asarray(array) * 2, array, out=out)
        del array
        graph.replay()
        assert out.tolist() == [3, 6, 9]

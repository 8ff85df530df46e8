"""On a GPU, a panic reaches the code that caused it, whichever library waits."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ferrokern as fk
import ferrokern.torch
from stored import format_1
from support.kernels import KERNELS, assert_place

pytestmark = pytest.mark.gpu

MAIN = KERNELS / "panics" / "main.rs"
MESSAGE = "index out of bounds: the len is 3 but the index is 7"


@pytest.fixture(scope="module")
def gather():
    return fk.load(MAIN).gather


@pytest.fixture(autouse=True)
def _nothing_is_raised_twice():
    yield
    torch.cuda.synchronize()
    time.sleep(0.15)
    fk.synchronize("cuda")


def arguments(asarray, index=7, size=1000):
    keys = np.zeros(size, np.uint32)
    keys[-1] = index
    return [asarray(x) for x in (np.float32([10, 20, 30]), keys, np.zeros(size, np.float32))]


def ours(x):
    return fk.asarray(x, device="cuda")


def tensor(x):
    return torch.from_numpy(x).cuda()


def panic_in(work):
    with pytest.raises(fk.KernelPanic) as caught:
        work()
    return caught.value


def in_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


WAITS = {
    "cpu": lambda out: out.cpu(),
    "item": lambda out: out[0].item(),
    "tolist": lambda out: out.tolist(),
    "float": lambda out: float(out[0]),
    "nonzero": lambda out: out.nonzero(),
    "synchronize": lambda _: torch.cuda.synchronize(),
    "ours": lambda _: fk.synchronize("cuda"),
}


class TestOtherLibraries:
    @pytest.mark.parametrize("where", [lambda call: call(), in_thread], ids=["main", "thread"])
    @pytest.mark.parametrize("wait", WAITS)
    def test_torch(self, gather, wait, where):
        values, keys, out = arguments(tensor)
        WAITS[wait](out)
        panic = where(lambda: panic_in(lambda: (gather(values, keys, out), WAITS[wait](out))))
        assert (type(panic), panic.message) == (fk.KernelPanic, MESSAGE)
        assert_place(panic, MAIN, "values[indices[i] as usize]")
        assert (values * 2).tolist() == [20, 40, 60]

    def test_cupy(self, gather):
        import cupy

        values, keys, out = arguments(cupy.asarray)
        assert panic_in(lambda: (gather(values, keys, out), out.get())).message == MESSAGE

    def test_many_launches_of_an_operator_raise_once(self, gather):
        op = ferrokern.torch.op(
            "delivery::gather", gather, outputs=lambda values, keys: values.new_empty(len(keys))
        )
        values, keys, _ = arguments(tensor)
        assert panic_in(lambda: [op(values, keys) for _ in range(101)][-1].cpu()).message == MESSAGE

    def test_every_thread_of_a_large_launch(self, gather):
        values, keys, out = arguments(tensor, size=1 << 24)
        keys.view(torch.int32).fill_(7)
        assert panic_in(lambda: (gather(values, keys, out), out[0].item())).message == MESSAGE

    @pytest.mark.parametrize("pause", [0, 0.1])
    def test_our_array_that_is_exported_afterwards(self, gather, pause):
        values, keys, out = arguments(ours)
        gather(values, keys, out)
        time.sleep(pause)
        assert panic_in(lambda: torch.from_dlpack(out).cpu()).message == MESSAGE

    @pytest.mark.parametrize("where", [lambda call: call(), in_thread], ids=["main", "thread"])
    @pytest.mark.parametrize("wait", ["cpu", "ours"])
    def test_a_backward_pass(self, gather, where, wait):
        class Gather(torch.autograd.Function):
            @staticmethod
            def forward(_, x):
                gather(x.detach(), good, out)
                return x.clone()

            @staticmethod
            def backward(_, gradient):
                gather(gradient.contiguous(), keys, out)
                return out[:3].clone()

        def step():
            Gather.apply(x).sum().backward()
            WAITS[wait](x.grad)

        (x, good, out), (_, keys, _) = arguments(tensor, index=0), arguments(tensor)
        x.requires_grad_()
        assert where(lambda: panic_in(step)).message == MESSAGE

    def test_each_replay_of_either_kind_of_graph(self, gather):
        values, keys, out = arguments(tensor, index=0)
        gather(values, keys, out)
        with fk.Graph() as our_graph:
            gather(values, keys, out)
        with torch.cuda.graph(their_graph := torch.cuda.CUDAGraph()):
            gather(values, keys, out)
        for graph in our_graph, their_graph:
            for index in 7, 0, 7, 1:
                keys.view(torch.int32)[-1] = index

                def last(graph=graph):
                    graph.replay()
                    return out[-1].item()

                assert (
                    panic_in(last).message == MESSAGE if index == 7 else last() == 10 + 10 * index
                )

    def test_ptx_of_format_1(self, tmp_path):
        (tmp_path / "saxpy.ptx").write_text(format_1.SAXPY_PTX)
        saxpy, x = fk.load(tmp_path / "saxpy.ptx").saxpy, torch.ones(2, device="cuda")
        out = torch.empty(3, device="cuda")
        saxpy(2.0, x, x, out[:2])
        for _ in range(2):
            panic = panic_in(lambda: (saxpy(2.0, x, x, out), out.cpu()))
            assert (panic.file, panic.line, panic.message) == ("saxpy.rs", 8, None)

    def test_a_launch_by_another_loader_ends_cleanly(self, tmp_path):
        import cupy

        build = ["-m", "ferrokern", "build", KERNELS / "saxpy.rs", "-o", tmp_path / "saxpy.ptx"]
        subprocess.run([sys.executable, *build], check=True)
        module = cupy.RawModule(path=str(tmp_path / "saxpy.ptx"))
        x, out = cupy.ones(2, "f4"), cupy.zeros(3, "f4")
        output = np.array([(out.data.ptr, 3)], "u8,u8")[0]
        two = np.uint64(2)
        module.get_function("saxpy")((1,), (32,), (np.float32(2), x, two, x, two, output))
        assert out.tolist() == [3, 3, 0]
        record = cupy.ndarray(2, "u4", module.get_global("FERROKERN_FAULT"))
        assert record.tolist() == [1, 7]


class TestOurWaits:
    @pytest.mark.parametrize("asarray", [ours, tensor])
    def test_two_threads_on_their_own_streams(self, gather, asarray):
        def count_panics(index):
            count = 0
            with fk.Stream("cuda") as stream:
                given = arguments(asarray, index)
                for _ in range(300):
                    gather(*given, stream=stream)
                    try:
                        stream.synchronize()
                    except fk.KernelPanic:
                        count += 1
            return count

        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(count_panics, [7, 0])) == [300, 0]

    def test_only_the_broken_output_raises(self, gather):
        (values, keys, out), unrelated = arguments(ours), ours([1, 2])
        with fk.Stream("cuda"):
            gather(values, keys, out)
        torch.cuda.synchronize()
        with fk.Stream("cuda"):
            assert unrelated.numpy().tolist() == [1, 2]
            assert panic_in(out.numpy).message == MESSAGE


@pytest.mark.parametrize("asarray", ["fk.asarray", "torch.as_tensor"])
def test_a_panic_that_nothing_has_raised_fails_the_process(asarray):
    code = f"""if True:
        import ferrokern as fk, numpy as np, torch
        given = np.float32([1]), np.uint32([7]), np.float32([0])
        fk.load({str(MAIN)!r}).gather(*({asarray}(x, device="cuda") for x in given))
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1
    assert "the len is 1 but the index is 7" in result.stderr

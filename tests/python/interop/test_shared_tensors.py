"""Views and graphs keep using a tensor's memory while PyTorch goes on using the tensor."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import ferrokern as fk
import ferrokern.torch
from support.kernels import SAXPY

CHANGED = "modified by an inplace operation"
MOVED = "resized or moved"


@pytest.fixture(scope="module")
def saxpy():
    return fk.load(SAXPY).saxpy


def saved_for_backward(t):
    """A loss, and the weights whose gradient is the value that `t` has now."""
    weights = torch.ones_like(t, requires_grad=True)
    return (weights * t).sum(), weights


def ones_like(v):
    return fk.ones(v.shape, "float32", device=v.device)


WRITES = {
    "operator": lambda v, saxpy: v.__iadd__(1),
    "out": lambda v, saxpy: fk.negative(v, out=v),
    "assignment": lambda v, saxpy: v.__setitem__(0, 7),
    "view of the view": lambda v, saxpy: v.reshape(2, 2).T[::-1].__imul__(2),
    "view taken again": lambda v, saxpy: fk.from_dlpack(fk.asarray(v)).__isub__(1),
    "reduction": lambda v, saxpy: fk.sum(ones_like(v), keepdims=True, out=v[:1]),
    "matmul": lambda v, saxpy: v.reshape(2, 2).__imatmul__(ones_like(v).reshape(2, 2)),
    "kernel": lambda v, saxpy: saxpy(2.0, ones_like(v), ones_like(v), v),
    "numpy's function": lambda v, saxpy: np.add(v, 1, out=v),
}
READS = {
    "operand": lambda v, saxpy: v + 1,
    "reduction": lambda v, saxpy: fk.sum(v),
    "kernel": lambda v, saxpy: saxpy(2.0, v, v, ones_like(v)),
    "value": lambda v, saxpy: ones_like(v).__setitem__(..., v),
    "fill value": lambda v, saxpy: fk.full(4, v),
    "element": lambda v, saxpy: v[1].item(),
    "tolist": lambda v, saxpy: v.tolist(),
    "into numpy": lambda v, saxpy: v.numpy(np.empty(4, "float32")),
    "copy": lambda v, saxpy: copy.copy(v),
    "astype": lambda v, saxpy: v.astype("float64"),
    "another device": lambda v, saxpy: fk.asarray(v, device="sim"),
    "pickle": lambda v, saxpy: pickle.dumps(v),
    "export": lambda v, saxpy: torch.from_dlpack(v),
    "export of a copy": lambda v, saxpy: torch.from_dlpack(v[::-1]),
}
USES = {f"write: {name}": use for name, use in WRITES.items()} | READS


class TestAutograd:
    @pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
    def test_it_notices_a_write_through_a_view(self, place, saxpy, write):
        t = torch.arange(4.0, device=place)
        v = fk.asarray(t)
        loss, _ = saved_for_backward(t)
        write(v, saxpy)
        with pytest.raises(RuntimeError, match=CHANGED):
            loss.backward()

    @pytest.mark.parametrize("read", READS.values(), ids=READS)
    def test_a_read_is_no_write(self, place, saxpy, read):
        t = torch.arange(4.0, device=place)
        loss, weights = saved_for_backward(t)
        read(fk.asarray(t), saxpy)
        loss.backward()
        assert weights.grad.tolist() == [0, 1, 2, 3]

    def test_a_refused_write_is_no_write(self, place):
        t = torch.arange(4.0, device=place)
        loss, weights = saved_for_backward(t)
        with pytest.raises(ValueError, match="shape"):
            fk.add(np.ones(5, "float32"), 1, out=fk.asarray(t))
        loss.backward()
        assert weights.grad.tolist() == [0, 1, 2, 3]

    @pytest.mark.parametrize("take", [lambda t: t, fk.asarray], ids=["tensor", "view"])
    def test_it_notices_a_kernel_that_panicked_half_way(self, saxpy, take):
        t, short = torch.arange(4.0), torch.ones(2)
        loss, _ = saved_for_backward(t)
        with pytest.raises(fk.KernelPanic):
            saxpy(2.0, short, short, take(t))
        with pytest.raises(RuntimeError, match=CHANGED):
            loss.backward()

    def test_it_notices_a_write_to_a_detached_part_of_a_parameter(self, place):
        parameter = torch.ones(4, device=place, requires_grad=True)
        v = fk.asarray(parameter.detach()[2:])
        loss = parameter.square().sum()
        with torch.inference_mode():
            v += 1
        with pytest.raises(RuntimeError, match=CHANGED):
            loss.backward()

    @pytest.mark.filterwarnings("ignore:Dynamo does not know")
    @pytest.mark.parametrize("take", [lambda t: t, fk.asarray], ids=["tensor", "view"])
    def test_it_notices_a_write_inside_a_compiled_function(self, place, take):
        torch.compiler.reset()
        compiled = torch.compile(lambda t: fk.add(t + 1, 1, out=take(t)), backend="aot_eager")
        t = torch.zeros(4, device=place)
        for _ in range(2):
            loss, _ = saved_for_backward(t)
            compiled(t)
            with pytest.raises(RuntimeError, match=CHANGED):
                loss.backward()

    def test_an_inference_tensor_has_no_version_to_change(self, place):
        with torch.inference_mode():
            t = torch.zeros(2, device=place)
        v = fk.asarray(t)
        v += 1
        assert t.tolist() == [1, 1]

    @pytest.mark.parametrize("take", [lambda t: t, fk.asarray], ids=["tensor", "view"])
    def test_it_notices_each_replay_of_a_graph(self, place, take):
        source, t = torch.ones(4, device=place), torch.zeros(4, device=place)
        before, weights = saved_for_backward(t)
        with fk.Graph() as graph:
            fk.sum(t)
            fk.add(take(source), take(t), out=take(t))
        before.backward()
        assert weights.grad.tolist() == [0] * 4
        for _ in range(2):
            (of_source, weights), (of_t, _) = saved_for_backward(source), saved_for_backward(t)
            graph.replay()
            of_source.backward()
            assert weights.grad.tolist() == [1] * 4
            with pytest.raises(RuntimeError, match=CHANGED):
                of_t.backward()


MOVES = {
    "resize_": lambda t: t.resize_(1 << 20),
    "resize_ of its base": lambda t: t[:1].detach().resize_(1 << 20),
    "out": lambda t: torch.arange(1e5, out=t.resize_(0)),
    "storage grown": lambda t: t.untyped_storage().resize_(1 << 20),
    "storage shrunk": lambda t: t.untyped_storage().resize_(4),
    "storage freed": lambda t: t.untyped_storage().resize_(0),
}
REPLACEMENTS = {
    "set_": lambda t: t.set_(torch.zeros_like(t)),
    "data": lambda t: setattr(t, "data", torch.zeros_like(t)),
}


class TestResizing:
    @pytest.mark.parametrize("use", USES.values(), ids=USES)
    def test_every_use_of_a_view_raises_afterwards(self, place, saxpy, use):
        t = torch.arange(4.0, device=place)
        v = fk.asarray(t)
        t.resize_(1 << 20)
        with pytest.raises(ValueError, match=MOVED):
            use(v, saxpy)
        assert fk.asarray(t)[:4].tolist() == [0, 1, 2, 3]

    @pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
    def test_however_the_memory_moves(self, place, move):
        t = torch.arange(4.0, device=place)
        v = fk.asarray(t)
        with fk.Graph() as graph:
            fk.add(t, 1, out=t)
        move(t)
        for write in graph.replay, lambda: v.__iadd__(1):
            with pytest.raises(ValueError, match=MOVED):
                write()

    def test_a_move_to_shared_memory(self):
        t = torch.arange(4.0)
        v = fk.asarray(t)
        t.share_memory_()
        with pytest.raises(ValueError, match=MOVED):
            v += 1

    @pytest.mark.gpu
    def test_the_cuda_array_interface_raises_too(self):
        t = torch.arange(4.0, device="cuda")
        v = fk.asarray(t)
        t.resize_(1 << 20)
        with pytest.raises(ValueError, match=MOVED):
            _ = v.__cuda_array_interface__

    def test_a_resize_within_the_same_memory_is_harmless(self, place):
        t = torch.arange(4.0, device=place)
        v = fk.asarray(t)
        t.resize_(2)
        v += 1
        assert (t.tolist(), v.tolist()) == ([1, 2], [1, 2, 3, 4])

    @pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=REPLACEMENTS)
    @pytest.mark.parametrize("by_graph", [False, True])
    def test_the_old_memory_stays_when_a_tensor_gets_another(self, place, replace, by_graph):
        t, total = torch.ones(1000, device=place), torch.zeros((), device=place)
        if by_graph:
            with fk.Graph() as graph:
                fk.sum(fk.add(t, 1, out=t), out=total)
        else:
            v = fk.asarray(t)
        replace(t)
        litter = [torch.zeros(1000, device=place) for _ in range(8)]
        graph.replay() if by_graph else fk.sum(fk.add(v, 1, out=v), out=total)
        assert total.item() == 2000
        assert not any(other.any() for other in [t, *litter])

    @pytest.mark.parametrize("part", [lambda a: a, lambda a: a[1:][1:]], ids=["whole", "part"])
    def test_numpy_refuses_to_resize_what_is_viewed(self, part):
        a = np.zeros(4)
        v = fk.from_dlpack(part(a))
        with pytest.raises(ValueError, match="cannot resize"):
            a.resize(1 << 20, refcheck=False)
        v += 1
        del v
        a.resize(5, refcheck=False)
        assert a[2:].tolist() == [1, 1, 0]


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


TRACERS = {
    "make_fx": lambda f, x: make_fx(lambda x: f(x))(x),
    "make_fx before dispatch": lambda f, x: make_fx(lambda x: f(x), pre_dispatch=True)(x),
    "make_fx on fakes": lambda f, x: make_fx(lambda x: f(x), tracing_mode="fake")(x),
    "export": lambda f, x: torch.export.export(Calling(f), (x,)).module(),
}
if hasattr(torch.jit, "trace"):  # PyTorch 2.16 has none.
    TRACERS["jit.trace"] = lambda f, x: torch.jit.trace(Calling(f), x, check_trace=False)
PLAIN_CALLS = {
    "function": lambda x, saxpy: fk.add(x, x),
    "out": lambda x, saxpy: fk.add(x, x, out=torch.empty_like(x)),
    "view": lambda x, saxpy: torch.from_dlpack(fk.asarray(x) * 2),
    "kernel": lambda x, saxpy: (saxpy(1.0, x, x, out := torch.empty_like(x)), out)[1],
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
class TestTracing:
    @pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
    @pytest.mark.parametrize("call", PLAIN_CALLS.values(), ids=PLAIN_CALLS)
    def test_a_plain_call_is_refused(self, saxpy, trace, call):
        with pytest.raises(TypeError, match=r"is tracing.*use ferrokern\.torch"):
            trace(lambda x: call(x, saxpy), torch.ones(3))

    def test_fake_mode_never_writes_a_real_tensor(self):
        t = torch.ones(3)
        with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(TypeError, match="tracing"):
            fk.add(t, t, out=t)
        assert t.tolist() == [1, 1, 1]

    @pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
    def test_an_operator_is_traced(self, saxpy, trace):
        triple = ferrokern.torch.op(
            "test::triple", lambda x, out: saxpy(2.0, x, x, out), outputs=lambda x: x.new_empty(3)
        )
        traced = trace(lambda x: ferrokern.torch.add(triple(x), x), torch.ones(3))
        assert traced(torch.arange(3.0)).tolist() == [0, 4, 8]

    @pytest.mark.filterwarnings("ignore:Dynamo does not know")
    @pytest.mark.parametrize("call", PLAIN_CALLS.values(), ids=PLAIN_CALLS)
    def test_torch_compile_runs_a_plain_call_between_its_graphs(self, saxpy, call):
        torch.compiler.reset()
        compiled = torch.compile(lambda x: call(x + 1, saxpy) + 1, backend="aot_eager")
        for value in 1.0, 2.0:
            assert compiled(torch.full((3,), value)).tolist() == [2 * value + 3] * 3

    def test_a_mode_that_only_watches_is_no_trace(self):
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False):
            assert fk.add(torch.ones(2), 1).tolist() == [2, 2]

"""Ordinary tensors are read by direct calls to PyTorch's C functions, and no others may be."""

import gc
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode

import ferrokern as fk
from ferrokern.torch import op
from support import run_python
from support.kernels import SAXPY


@pytest.fixture(scope="module")
def saxpy():
    return fk.load(SAXPY).saxpy


def python_functions_in(call):
    """The code of each Python function that the second `call` enters, outside this file."""
    entered = []

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_filename != __file__:
            entered.append(frame.f_code)

    call()
    gc.collect()  # A collection during the call could run another test's finalizers.
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return entered


CALLS = {
    "kernel": lambda saxpy, x, out: saxpy(2.0, x, x, out),
    "new result": lambda saxpy, x, out: fk.add(x, x),
    "out": lambda saxpy, x, out: fk.add(x, 1, out=out),
    "reduction": lambda saxpy, x, out: fk.sum(x),
    "matmul": lambda saxpy, x, out: fk.matmul(x, x),
    "temporary": lambda saxpy, x, out: fk.add(out[:-1], 1, out=out[1:]),
}


class TestNoPython:
    @pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
    @pytest.mark.parametrize("is_parameter", [False, True])
    def test_a_plain_call_enters_no_python_function(self, place, saxpy, call, is_parameter):
        x, out = torch.ones(8, device=place), torch.zeros(8, device=place)
        x = torch.nn.Parameter(x, requires_grad=False) if is_parameter else x
        assert python_functions_in(lambda: call(saxpy, x, out)) == []

    @pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
    def test_nor_does_one_on_parameters_under_no_grad(self, place, saxpy, call):
        x, out = (torch.nn.Parameter(torch.ones(8, device=place)) for _ in range(2))
        with torch.no_grad():
            assert python_functions_in(lambda: call(saxpy, x, out)) == []

    def test_a_subclass_takes_the_general_path(self, place):
        class Tagged(torch.Tensor):
            pass

        x = torch.ones(2, device=place).as_subclass(Tagged)
        assert "checked" in [code.co_name for code in python_functions_in(lambda: fk.add(x, x))]
        result = fk.add(x, x)
        assert (type(result), result.tolist()) == (torch.Tensor, [2, 2])

    def test_one_tensors_own_attribute_does_not_replace_the_method_of_all(self):
        run_python(
            """
            import torch
            import ferrokern as fk

            first, negated = torch.ones(1), torch.tensor([1j]).conj().imag
            first.is_neg = first.is_conj
            assert [fk.add(x, 0).item() for x in (first, negated)] == [1, -1]
            """
        )

    def test_an_operator_without_gradients_is_dispatched_once(self, place, saxpy):
        operator = op("test::once", saxpy, outputs=lambda a, x, y: torch.empty_like(x))
        x = torch.ones(2, device=place)
        entered = python_functions_in(lambda: operator(2.0, x, x))
        of_the_dispatcher = [it.co_name for it in entered if Path(it.co_filename).name == "_ops.py"]
        assert of_the_dispatcher == ["__call__"]


def freed_view():
    tensor = torch.ones(1000)[10:]
    tensor.untyped_storage().resize_(0)
    return tensor


REFUSED = {
    "nested": (lambda: torch.nested.nested_tensor([torch.ones(2)] * 2), "nested"),
    "jagged": (lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged), "nested"),
    "quantized": (lambda: torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8), "quantized"),
    "mkldnn": (lambda: torch.ones(2).to_mkldnn(), "only dense"),
    "empty and sparse": (lambda: torch.ones(0).to_sparse(), "sparse"),
    "empty and meta": (lambda: torch.ones(0, device="meta"), "meta"),
    "freed, with an offset": (freed_view, "no memory"),
    "zeros, with an offset": (lambda: torch._efficientzerotensor(4)[1:], "no memory"),
}


class TestUnusualTensors:
    @pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
    @pytest.mark.parametrize(("make", "mention"), REFUSED.values(), ids=REFUSED)
    def test_each_is_refused_with_its_reason(self, make, mention):
        with pytest.raises(TypeError, match=f"`b`.*{mention}"):
            fk.add(torch.ones(1), make())

    @pytest.mark.parametrize(
        "transform",
        [torch.vmap, torch.func.functionalize, torch.func.grad],
        ids=["vmap", "functionalize", "grad"],
    )
    def test_so_is_a_wrapper_from_functorch(self, transform):
        with pytest.raises(TypeError, match=r"`x`.*no memory"):
            transform(lambda x: fk.sum(x.detach()[1:]))(torch.ones(3, 4))


class TestResults:
    @pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 4, 1), (2, 3, 4)], ids=str)
    @pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
    def test_a_result_is_what_torch_empty_would_give(self, place, shape, mode):
        def properties(t):
            return t.stride(), t.device, t.is_inference(), t.untyped_storage().nbytes()

        x = torch.ones(shape, device=place)
        with mode():
            assert properties(fk.negative(x)) == properties(torch.empty(shape, device=place))

    def test_a_mode_sees_the_allocation(self, place):
        class Watching(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                seen.append(function)
                return function(*args, **kwargs or {})

        x, seen = torch.ones(2, device=place), []
        with Watching():
            fk.negative(x)
        assert torch.ops.aten.empty.memory_format in seen

    def test_a_result_that_does_not_fit_is_a_memory_error(self, place):
        with pytest.raises(MemoryError) as caught:
            fk.negative(torch.ones(1, device=place).expand(1 << 50))
        assert isinstance(caught.value.__cause__, RuntimeError)


class TestOperators:
    def test_a_kernel_that_is_registered_later_is_used(self, place):
        operator = op("test::replaced", lambda x, out: out.copy_(x), outputs=lambda x: x.clone())
        operator.register_kernel(place)(lambda x: x + 1)
        assert operator(torch.ones(1, device=place)).item() == 2

    def test_a_subclass_that_dispatches_and_has_its_own_memory(self, place, saxpy):
        class Dispatching(torch.Tensor):
            __torch_function__ = torch._C._disabled_torch_function_impl

            @classmethod
            def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
                return super().__torch_dispatch__(function, types, arguments, keywords or {})

        operator = op("test::subclass", saxpy, outputs=lambda a, x, y: torch.empty_like(x))
        x = torch.Tensor._make_subclass(Dispatching, torch.ones(2, device=place))
        assert operator(2.0, x, x).tolist() == [3, 3]

    def test_a_lazily_negated_argument_is_resolved(self, place):
        def copy(x, out):
            fk.add(fk.asarray(x), 0, out=out)

        x = torch.tensor([1j], device=place).conj().imag
        assert op("test::resolved", copy, outputs=lambda x: x.new_empty(1))(x).item() == -1

    @pytest.mark.filterwarnings("error:Dynamo does not know")
    def test_torch_compile_leaves_an_eager_call_alone(self, place, saxpy):
        operator = op("test::eager", saxpy, outputs=lambda a, x, y: torch.empty_like(x))
        eager = torch._dynamo.disable(lambda x: operator(2.0, x, x), recursive=False)
        torch.compiler.reset()
        counters.clear()
        compiled = torch.compile(lambda x: eager(x + 1) + 1, backend="eager")
        assert compiled(torch.ones(1, device=place)).item() == 7
        assert len(counters["graph_break"]) == 1, "only the call of `eager` breaks the graph"

    def test_fn_gets_no_tensor_that_requires_gradients(self, place, saxpy):
        operator = op("test::no_grad", saxpy, outputs=lambda a, x, y: torch.empty_like(x))
        x = torch.ones(1, device=place, requires_grad=True)
        with torch.no_grad():
            result = operator(2.0, x, x)
        assert (result.item(), result.requires_grad, x.requires_grad) == (3, False, True)


# As much of PyTorch as a call on CUDA tensors asks about. It logs what matters to the allocator.
MOCK_TORCH = """
import sys, types
from types import SimpleNamespace as Namespace

log, state = [], Namespace(handle=77, device=0, error=None)

class Tensor:
    __module__ = "torch"
    __torch_dispatch__ = layout = None
    requires_grad = is_nested = is_quantized = False
    is_cuda = True

    def __init__(self, name, shape=(4,), device="cuda:0"):
        self.name, self.device, self.array = name, device, fk.empty(shape, "float32", device=device)

    def __dlpack__(self, **options): return self.array.__dlpack__(**options)
    def __dlpack_device__(self): return self.array.__dlpack_device__()
    def is_neg(self): return False
    def is_conj(self): return False
    def storage_offset(self): return 0
    def numel(self): return self.array.size
    def untyped_storage(self): return self
    def data_ptr(self): return self.array._address
    def record_stream(self, stream): log.append(f"record {self.name} {stream}")

class OutOfMemoryError(RuntimeError):
    pass

def allocate(how, shape, device):
    log.append(f"{how} {device}")
    if state.error:
        raise state.error
    return Tensor("result", shape, device)

def current_handle(ordinal):
    log.append("ask")
    return state.handle

torch = sys.modules["torch"] = types.ModuleType("torch")
torch.__getattr__ = lambda name: None
torch.Tensor, torch.OutOfMemoryError = Tensor, OutOfMemoryError
torch.nn = Namespace(Parameter=None)
torch.autograd = Namespace(
    forward_ad=Namespace(_current_level=-1, unpack_dual=lambda tensor: Namespace(tangent=None))
)
torch.jit = Namespace(is_tracing=bool)
torch.empty = lambda shape, dtype, device: allocate("empty", shape, device)
torch.cuda = Namespace(
    current_stream=lambda ordinal: f"{ordinal}/{state.handle}",
    device_count=lambda: 2,
    empty_cache=lambda: log.append("emptied"),
    get_allocator_backend=lambda: os.environ.get("ALLOCATOR", "native"),
    is_current_stream_capturing=bool,
)
torch._C = Namespace(
    _is_tracing=bool,
    _len_torch_dispatch_stack=int,
    _len_torch_function_stack=int,
    _increment_version=lambda tensors: log.append(f"written {tensors[0].name}"),
    _cuda_getDevice=lambda: state.device,
    _cuda_getCurrentRawStream=current_handle,
    _dynamo=Namespace(
        guards=Namespace(
            _empty_strided_cpu=None,
            _empty_strided_cuda=lambda shape, *_: allocate("direct", shape, f"cuda:{state.device}"),
        ),
        eval_frame=Namespace(
            _FrameExecStrategy=lambda *_: None,
            _FrameAction=Namespace(SKIP=None),
            set_code_exec_strategy=lambda *_: None,
        ),
    ),
)
a, b = Tensor("a"), Tensor("b")

def show(call):
    log.clear()
    waits = number("waits")
    try:
        call()
    except Exception as error:
        log.append(type(error).__name__)
    print(", ".join(log), "| waits:", number("waits") - waits)
"""


class TestCudaTensorsWithAMockDriver:
    @pytest.fixture
    def beside_torch(self, simulate):
        return lambda code, **env: simulate(MOCK_TORCH + textwrap.dedent(code), **env)

    def test_the_stream_is_asked_for_once_and_recorded_on_each_operand(self, beside_torch):
        lines = beside_torch(
            """
            show(lambda: fk.add(a, b))
            state.handle = 78
            show(lambda: fk.add(a, b))
            show(lambda: fk.negative(a, out=b))
            """
        )
        assert lines == [
            "ask, record a 0/77, record b 0/77, direct cuda:0 | waits: 0",
            "ask, record a 0/78, record b 0/78, direct cuda:0 | waits: 0",
            "ask, record a 0/78, record b 0/78, written b | waits: 0",
        ]

    def test_the_work_is_on_that_stream(self, beside_torch):
        # An array that was last written on another stream makes the launch wait.
        lines = beside_torch(
            """
            stream = fk.Stream()
            for state.handle in stream.handle, 77:
                with stream:
                    x = fk.ones(4, "float32")
                show(lambda: fk.negative(x, out=b))
            """
        )
        assert lines == [
            "ask, record b 0/1000, written b | waits: 0",
            "ask, record b 0/77, written b | waits: 1",
        ]

    def test_a_result_is_on_its_operands_gpu_whichever_is_current(self, beside_torch):
        lines = beside_torch("state.device = 1; show(lambda: fk.negative(a))")
        assert lines == ["ask, record a 0/77, empty cuda:0, ask | waits: 0"]

    def test_tensors_on_two_gpus(self, beside_torch):
        lines = beside_torch('show(lambda: fk.add(a, Tensor("c", device="cuda:1")))')
        assert lines == ["ask, record a 0/77, ask, record c 1/77, ValueError | waits: 0"]

    def test_with_another_allocator_an_operand_is_held_instead(self, beside_torch):
        lines = beside_torch(
            """
            import weakref

            show(lambda: fk.negative(a))
            alive = weakref.WeakSet([a])
            del a
            print(len(alive))
            fk.synchronize()
            print(len(alive))
            """,
            ALLOCATOR="cudaMallocAsync",
        )
        assert lines == ["ask, direct cuda:0 | waits: 0", "1", "0"]

    def test_only_a_full_gpu_is_a_memory_error(self, beside_torch):
        lines = beside_torch(
            """
            uncached, fault = RuntimeError("out of memory"), RuntimeError("illegal memory access")
            uncached.error_code, fault.error_code = 2, 700
            for state.error in OutOfMemoryError("full"), uncached, fault:
                show(lambda: fk.negative(a))
            """
        )
        assert lines == [
            "ask, record a 0/77, direct cuda:0, emptied, direct cuda:0, MemoryError | waits: 0",
            "ask, record a 0/77, direct cuda:0, emptied, direct cuda:0, MemoryError | waits: 0",
            "ask, record a 0/77, direct cuda:0, RuntimeError | waits: 0",
        ]

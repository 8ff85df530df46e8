"""`ferrokern.torch`'s built-in operators and `Linear`, against PyTorch's own."""

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import ferrokern as fk
import ferrokern.torch as ours
from support import run_python
from support.operators import (
    assert_replays,
    every_unsupported_transform,
    random,
    with_gradients,
)

# The operator, the shapes of its tensors, and its other arguments.
CASES = [
    ("add", [(3, 4), (3, 4)], ()),
    ("add", [(2, 1, 4), (3, 1)], ()),
    ("add", [(), (5,)], ()),
    ("add", [(0, 3), (3,)], ()),
    ("sum", [(3, 4)], ()),
    ("sum", [(3, 4, 2)], (-2,)),
    ("sum", [(3, 4, 2)], ([0, 2], True)),
    ("sum", [(3, 4)], ([],)),
    ("sum", [()], (0,)),
    ("sum", [(0, 3)], (0,)),
    ("matmul", [(3, 4), (4, 5)], ()),
    ("matmul", [(4,), (4,)], ()),
    ("matmul", [(4,), (2, 4, 3)], ()),
    ("matmul", [(2, 3, 4), (4,)], ()),
    ("matmul", [(2, 3, 4), (4, 5)], ()),
    ("matmul", [(3, 4), (2, 4, 5)], ()),
    ("matmul", [(2, 1, 3, 4), (3, 4, 2)], ()),
    ("matmul", [(3, 0), (0, 2)], ()),
    ("matmul", [(0, 2, 4), (4, 3)], ()),
]
every_case = pytest.mark.parametrize(("name", "shapes", "rest"), CASES, ids=str)

ON_ONE_MATRIX = {
    "add": lambda x: ours.add(x, x),
    "sum": ours.sum,
    "matmul": lambda x: ours.matmul(x, x),
}
every_operator = pytest.mark.parametrize("function", ON_ONE_MATRIX.values(), ids=ON_ONE_MATRIX)


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.compiler.reset()


def bound(module, name, rest):
    return lambda *tensors: getattr(module, name)(*tensors, *rest)


def layer(x, weight, bias, module=ours):
    return module.sum(module.add(module.matmul(x, weight.T), bias).tanh(), 0)


def layer_inputs(place, rows=5, width=8, dtype=torch.float32):
    return [
        random(place, *shape, dtype=dtype) for shape in [(rows, width), (width, width), (width,)]
    ]


class TestAutograd:
    @every_case
    @pytest.mark.parametrize("transposed", [False, True], ids=["rows", "columns"])
    def test_results_and_gradients(self, place, name, shapes, rest, transposed):
        inputs = [random(place, *shape) for shape in shapes]
        if transposed:
            inputs = [x.mT.contiguous().mT if x.ndim > 1 else x for x in inputs]
        expected = with_gradients(bound(torch, name, rest), *inputs)
        assert_close(with_gradients(bound(ours, name, rest), *inputs), expected)

    @every_case
    def test_gradcheck(self, place, name, shapes, rest):
        inputs = [random(place, *shape) for shape in shapes]
        assert torch.autograd.gradcheck(bound(ours, name, rest), inputs, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(bound(ours, name, rest), inputs)

    @every_case
    def test_opcheck(self, place, name, shapes, rest):
        inputs = [random(place, *shape, dtype=torch.float32) for shape in shapes]
        outcomes = torch.library.opcheck(getattr(ours, name), (*inputs, *rest))
        assert set(outcomes.values()) == {"SUCCESS"}

    @pytest.mark.parametrize("needed", range(3))
    def test_one_input_alone_needs_a_gradient(self, place, needed):
        inputs = layer_inputs(place)

        def of_one(module, x):
            fixed = [each.detach() for each in inputs]
            return layer(*fixed[:needed], x, *fixed[needed + 1 :], module)

        expected = with_gradients(partial(of_one, torch), inputs[needed])
        assert_close(with_gradients(partial(of_one, ours), inputs[needed]), expected)

    def test_the_backward_pass_runs_our_kernels(self, place):
        seen = set()

        class Watch(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
                seen.update([] if function.is_view else [function.name()])
                return function(*arguments, **keywords or {})

        linear = ours.Linear(4, 3, device=place)
        result = linear(random(place, 2, 5, 4, dtype=torch.float32))
        gradient = torch.ones_like(result)
        with Watch():
            result.backward(gradient)
        assert seen == {"ferrokern::matmul", "ferrokern::sum"}

    def test_a_saved_operand_that_changes_is_noticed(self, place):
        a, b = random(place, 2, 2), random(place, 2, 2).detach()
        result = ours.matmul(a, b)
        fk.negative(b, out=b)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()

    @every_operator
    @every_unsupported_transform
    def test_an_unsupported_transform_raises(self, place, function, transform):
        with pytest.raises(NotImplementedError, match=r"ferrokern::.* not supported"):
            transform(function, random(place, 3, 3).detach())

    @every_operator
    def test_vmap(self, place, function):
        x = random(place, 2, 3, 3)
        one_by_one = with_gradients(lambda x: torch.stack([function(each) for each in x]), x)
        assert_close(with_gradients(torch.vmap(function), x), one_by_one)


class TestDtypes:
    NAMES = ("bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64")

    @pytest.mark.parametrize("first", NAMES)
    def test_they_are_pytorchs(self, place, first):
        a = torch.tensor([[0, 1, 1], [1, 0, 1]], dtype=getattr(torch, first), device=place)
        assert_close(ours.sum(a, 1), torch.sum(a, 1), rtol=0, atol=0)
        for second in self.NAMES:
            b = a.to(getattr(torch, second))
            for other in b, b[0, 1]:
                assert_close(ours.add(a, other), torch.add(a, other), rtol=0, atol=0)
            expected = (a.double() @ b.double().T).to(torch.promote_types(a.dtype, b.dtype))
            assert_close(ours.matmul(a, b.T), expected, rtol=0, atol=0)

    def test_each_gradient_has_its_operands(self, place):
        a, b = random(place, 3, 3, dtype=torch.bfloat16), random(place, 3, 3, dtype=torch.float32)
        for function in ours.add, ours.matmul:
            assert [x.dtype for x in with_gradients(function, a, b)[1:]] == [a.dtype, b.dtype]

    @pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16], ids=str)
    @pytest.mark.parametrize("given", [torch.float32, torch.float64, None], ids=str)
    def test_autocast(self, place, narrow, given):
        x = random(place, 4, 4, dtype=given or narrow)
        for name, operands in ("add", [x, x]), ("sum", [x]), ("matmul", [x, x]):
            with torch.autocast(place, narrow):
                found, expected = (getattr(module, name)(*operands) for module in (ours, torch))
            assert_close(found, expected)
            assert torch.autograd.grad(found.sum(), x)[0].dtype == x.dtype


class TestCompile:
    @pytest.mark.parametrize("dynamic", [False, True])
    def test_one_graph_has_both_passes(self, place, dynamic):
        compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic)
        for rows in (5, 9) if dynamic else (5,):
            inputs = layer_inputs(place, rows)
            assert_close(with_gradients(compiled, *inputs), with_gradients(layer, *inputs))

    @pytest.mark.parametrize(
        "function",
        [
            lambda module, x, weight, bias: layer(x, weight, bias, module),
            lambda module, x, weight, bias: module.add(x, weight[:1]),
            lambda module, x, weight, bias: module.matmul(x.T, x),
            lambda module, x, weight, bias: module.matmul(x, x.T.contiguous()),
            lambda module, x, weight, bias: module.matmul(x.expand(2, -1, -1), bias),
            lambda module, x, weight, bias: module.matmul(x[:, None], x[..., None] * bias),
        ],
        ids=["layer", "broadcast", "inner", "outer", "stacked rows", "batch"],
    )
    def test_a_size_that_depends_on_data(self, place, function):
        def masked(module, mask, x, weight, bias):
            return function(module, x[mask], weight, bias).sum() + weight.sum() + bias.sum()

        compiled = torch.compile(masked, fullgraph=True, backend="aot_eager")
        inputs = layer_inputs(place)
        for rows in 3, 1, 0:
            mask = torch.arange(5, device=place) < rows
            expected = with_gradients(partial(masked, torch, mask), *inputs)
            assert_close(with_gradients(partial(compiled, ours, mask), *inputs), expected)

    def test_linear_under_autocast(self, place):
        linear, x = ours.Linear(8, 4, device=place), random(place, 2, 3, 8, dtype=torch.float32)
        with torch.autocast(place, torch.bfloat16):
            found = with_gradients(torch.compile(linear, fullgraph=True), x)
            assert_close(found, with_gradients(linear, x))
        assert found[0].dtype == torch.bfloat16


class TestLinear:
    @pytest.mark.parametrize("bias", [True, False])
    @pytest.mark.parametrize("shape", [(6,), (5, 6), (2, 5, 6), (0, 6)], ids=str)
    def test_it_takes_the_place_of_pytorchs(self, place, bias, shape):
        theirs, linear = (kind(6, 3, bias, place) for kind in (torch.nn.Linear, ours.Linear))
        linear.load_state_dict(theirs.state_dict())
        x = random(place, *shape, dtype=torch.float32)
        found, expected = (
            with_gradients(lambda x, *_, model=model: model(x), x, *model.parameters())
            for model in (linear, theirs)
        )
        assert_close(found, expected)
        assert found[2].is_contiguous()  # Or else autograd would copy it.

    @pytest.mark.parametrize("is_cast", [False, True], ids=["float16", "autocast"])
    def test_the_product_cannot_overflow_before_the_bias(self, place, is_cast):
        dtype = torch.float32 if is_cast else torch.float16
        linear = ours.Linear(2, 1, device=place, dtype=dtype)
        torch.nn.init.constant_(linear.weight, 200)
        torch.nn.init.constant_(linear.bias, -30000)
        with torch.autocast(place, torch.float16, enabled=is_cast):
            result = linear(torch.full((1, 2), 200, dtype=dtype, device=place))
        assert (result.dtype, result.item()) == (torch.float16, 49984)

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
    @pytest.mark.parametrize("is_cast", [False, True], ids=["stored", "autocast"])
    def test_the_result_and_each_gradient_are_rounded_once(self, place, is_cast, dtype):
        # Sums of such whole numbers are exact in float32, and mostly not in 16 bits.
        shapes = (3, 50, 70), (90, 70), (90,), (3, 50, 90)
        *exact, gradient = (torch.randint(-40, 41, x, device=place).double() for x in shapes)
        inputs = [x.to(torch.float32 if is_cast else dtype).requires_grad_() for x in exact]
        state = dict(zip(["weight", "bias"], inputs[1:], strict=True))
        with torch.autocast(place, dtype, enabled=is_cast):
            result = torch.func.functional_call(ours.Linear(70, 90), state, inputs[0])
        found = result, *torch.autograd.grad(result, inputs, gradient.to(dtype))
        result = torch.nn.functional.linear(*(x.requires_grad_() for x in exact))
        expected = result, *torch.autograd.grad(result, exact, gradient)
        for mine, theirs in zip(found, expected, strict=True):
            assert_close(mine.double(), theirs.to(dtype).double(), rtol=0, atol=0)

    def test_its_operator_passes_pytorchs_checks(self, place):
        operator, shapes = torch.ops.ferrokern.matmul_bias.default, [(2, 3, 4), (4, 5), (5,)]
        inputs = [random(place, *shape) for shape in shapes]
        assert torch.autograd.gradgradcheck(operator, inputs)
        assert set(torch.library.opcheck(operator, tuple(inputs)).values()) == {"SUCCESS"}

    def test_it_copies_and_works_on_the_meta_device(self):
        linear = copy.deepcopy(ours.Linear(6, 3, device="meta"))
        assert linear(torch.empty(5, 6, device="meta")).shape == (5, 3)


class TestMemory:
    def test_scratch_is_pytorchs(self, place, monkeypatch):
        # On the CPU a product is made in float32, and on a GPU these rows need padding.
        x, sizes = random(place, 257, 257, dtype=torch.bfloat16).detach(), []
        fk.empty_cache()
        before, empty = fk.memory_info(place), torch.empty

        def watched(shape, dtype, device):
            sizes.append(shape[0])
            return empty(shape, dtype=dtype, device=device)

        assert_close(ours.matmul(x, x), (x.double() @ x.double()).bfloat16(), atol=1e-3, rtol=0.01)
        monkeypatch.setattr(torch, "empty", watched)
        with torch.device(place):  # Under a mode, allocations go through `torch.empty`.
            fk.matmul(x, x)
        after = fk.memory_info(place)
        assert (after.used, after.cached) == (before.used, before.cached)
        assert max(sizes) >= x.nbytes

    @pytest.mark.parametrize(
        ("raised", "expected"),
        [(torch.OutOfMemoryError("out of memory"), MemoryError), (KeyError("odd"), KeyError)],
    )
    def test_its_allocator_fails(self, place, monkeypatch, raised, expected):
        def refuse(*arguments, **keywords):
            raise raised

        x = torch.arange(9.0, device=place).view(3, 3)
        monkeypatch.setattr(torch, "empty", refuse)
        with torch.device(place), pytest.raises(expected, match=raised.args[0]):
            fk.add(x, x.T, out=x)
        assert x.flatten().tolist() == list(range(9))


@pytest.mark.gpu
class TestCudaGraphs:
    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
    @pytest.mark.parametrize(("rows", "width"), [(5, 8), (2048, 2048), (40_000, 65)])
    def test_capture(self, dtype, rows, width):
        assert_replays(layer, *layer_inputs("cuda", rows, width, dtype))

    def test_a_first_call_and_a_loan_that_ends_during_the_capture(self):
        result = run_python(
            """
            import torch

            import ferrokern as fk
            import ferrokern.torch

            x, graph = torch.ones(2048, 2048, device="cuda"), torch.cuda.CUDAGraph()
            view = fk.asarray(x.clone())
            with torch.cuda.graph(graph):
                total = ferrokern.torch.sum(x)
            view += 1
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                del view
                total = ferrokern.torch.sum(ferrokern.torch.matmul(x, x))
            graph.replay()
            print(total.item() == 2048**3)
            """
        )
        assert result.stdout == "True\n"

    def test_compiled_to_reduce_overhead(self):
        compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
        for _ in range(4):
            inputs = layer_inputs("cuda", 1024, 1024)
            expected = with_gradients(layer, *inputs)
            torch.compiler.cudagraph_mark_step_begin()
            assert_close(with_gradients(compiled, *inputs), expected, rtol=1e-3, atol=1e-3)

    def test_the_work_is_on_the_current_stream(self):
        x = torch.zeros(1024, 1024, device="cuda")
        ours.sum(ours.matmul(x, x)).item()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            assert ours.sum(ours.matmul(x.fill_(1), x)).item() == 1024**3


class TestBadInput:
    @pytest.mark.parametrize("name", ["add", "matmul"])
    @pytest.mark.parametrize(
        ("spoil", "error", "message"),
        [
            (lambda x: x.to_sparse(), TypeError, "`b` is sparse"),
            (lambda x: x.to_sparse_csr(), TypeError, "`b` is sparse"),
            (lambda x: x.to(torch.complex64), TypeError, "`b` is torch.complex64"),
            (lambda x: x.to(torch.float8_e5m2), TypeError, "`b` is torch.float8_e5m2"),
            (lambda x: None, TypeError, "`b` must be a tensor, not None"),
            (lambda x: x.to("meta"), ValueError, "`b` is on meta, but `a` is on"),
            (lambda x: x[:2], ValueError, r"`a` has shape \(3, 3\) and `b` has shape \(2, 3\)"),
        ],
    )
    @pytest.mark.filterwarnings("ignore:Sparse")
    def test_the_argument_is_named(self, place, name, spoil, error, message):
        x = torch.ones(3, 3, device=place)
        with pytest.raises(error, match=f"ferrokern::{name}: {message}"):
            getattr(ours, name)(x, spoil(x))

    @pytest.mark.gpu
    def test_a_tensor_on_the_host_beside_one_on_a_gpu(self):
        with pytest.raises(ValueError, match="`b` is on cpu, but `a` is on cuda:0"):
            ours.add(torch.ones(3, device="cuda"), torch.ones(3))

    @pytest.mark.parametrize(("dim", "error"), [(2, IndexError), ([0, -2], ValueError)])
    def test_axes(self, dim, error):
        with pytest.raises(error, match="`dim`"):
            ours.sum(torch.ones(3, 3), dim)

    def test_precision(self):
        with pytest.raises(ValueError, match="`precision`"):
            ours.matmul(torch.ones(3), torch.ones(3), "tf32")

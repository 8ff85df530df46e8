"""A model's weights as they come: they require gradients, and may lie at any address in a file."""

import contextlib

import pytest
import torch
from torch.autograd.function import once_differentiable
from torch.testing import assert_close

import ferrokern as fk
import ferrokern.torch
from support.kernels import KERNELS, refused
from support.operators import tripling

# Each makes `out` twice `x`.
DOUBLINGS = {
    "kernel": lambda kernels, x, out: kernels.scale(2, x, out),
    "function": lambda kernels, x, out: fk.add(x, x, out=out),
    "views": lambda kernels, x, out: kernels.scale(2, fk.asarray(x), fk.asarray(out)),
}
every_doubling = pytest.mark.parametrize("double", DOUBLINGS.values(), ids=DOUBLINGS)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "arguments.rs")


class TestRequiringGradients:
    @every_doubling
    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    @pytest.mark.parametrize("has_function_mode", [False, True], ids=["direct", "general path"])
    def test_a_write_while_nothing_records(self, kernels, place, double, mode, has_function_mode):
        x, out = (torch.nn.Parameter(torch.arange(3.0, device=place)) for _ in range(2))
        of_x, of_out = x.square().sum(), out.square().sum()
        with mode(), torch.device(place) if has_function_mode else contextlib.nullcontext():
            double(kernels, x, out)
        assert (out.tolist(), out.requires_grad, out.is_leaf) == ([0, 2, 4], True, True)
        of_x.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_out.backward()

    @every_doubling
    def test_recording_again_refuses_them(self, kernels, place, double):
        x, out = torch.ones(3, device=place, requires_grad=True), torch.zeros(3, device=place)
        with torch.no_grad(), torch.enable_grad(), refused(TypeError, "gradients", "no_grad"):
            double(kernels, x, out)
        assert not out.any()

    def test_both_passes_of_an_autograd_function(self, kernels, place):
        x, gradient = (torch.arange(3.0, device=place, requires_grad=True) for _ in range(2))
        result = tripling(kernels)(x)
        result.backward(gradient)
        assert result.tolist() == x.grad.tolist() == [0, 3, 6]

    def test_a_backward_pass_that_is_recorded(self, kernels, place):
        x = torch.arange(3.0, device=place, requires_grad=True)
        with refused(TypeError, "scale", "source", "gradients"):
            torch.autograd.grad(tripling(kernels)(x), x, x, create_graph=True)
        once = tripling(kernels, once_differentiable)
        assert torch.autograd.grad(once(x), x, x, create_graph=True)[0].tolist() == [0, 3, 6]


@pytest.fixture
def mapped(tmp_path, place):
    """Copies a tensor to an odd address: on the CPU into a mapped file, as safetensors has them."""
    files = (tmp_path / f"{number}.bin" for number in range(9))

    def copy(tensor):
        data = b"\0" + tensor.view(torch.uint8).numpy().tobytes()
        (file := next(files)).write_bytes(data)
        storage = torch.UntypedStorage.from_file(str(file), False, len(data)).to(device=place)
        result = torch.empty(0, dtype=tensor.dtype, device=place).set_(storage[1:], 0, tensor.shape)
        assert result.data_ptr() % 2 == 1
        return result

    return copy


def values(tensor):
    """PyTorch's own GPU kernels cannot read a misaligned tensor, but can read its bytes."""
    return tensor.view(torch.uint8).cpu().clone().view(tensor.dtype)


class TestMisaligned:
    @every_doubling
    def test_an_input_and_an_output(self, kernels, mapped, double):
        x, out = mapped(torch.arange(70.0)), mapped(torch.zeros(70))
        double(kernels, x, out)
        assert_close(values(out), 2 * torch.arange(70.0))
        assert out._version > x._version

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
    def test_other_sizes(self, kernels, mapped, dtype):
        x = torch.arange(5, dtype=dtype)
        kernels.reverse(mapped(x), out := mapped(x))
        assert_close(values(out), x.flip(0))

    def test_an_output_keeps_its_contents_and_its_gaps(self, kernels, mapped, place):
        total, counts = mapped(torch.ones(6)), mapped(torch.ones(2, dtype=torch.uint32))
        kernels.accumulate(torch.arange(3.0, device=place), total[::2])
        kernels.count(mapped(torch.tensor([1, 1, 0], dtype=torch.uint32)), counts, grid=1)
        assert (values(total).tolist(), values(counts).tolist()) == ([1, 1, 2, 1, 3, 1], [2, 3])

    @pytest.mark.parametrize("cut", [torch.t, lambda x: x[1:, ::2], lambda x: x[0].expand(5, 4)])
    def test_a_view_of_any_strides(self, mapped, place, cut):
        x = torch.arange(12.0).view(3, 4)
        out = torch.empty(cut(x).shape, device=place)
        fk.load(KERNELS / "views.rs").copy_numbers(cut(mapped(x)), out)
        assert_close(out.cpu(), cut(x))

    def test_the_other_rules_still_hold(self, kernels, mapped):
        x = mapped(torch.ones(6))
        with refused(ValueError, "scale", "source", "contiguous"):
            kernels.scale(2, x[::2], mapped(torch.ones(3)))
        with refused(ValueError, "scale", r"overlap\w*"):
            kernels.scale(2, x[1:], x[:-1])

    def test_a_graph_follows_the_original(self, kernels, mapped):
        x, out = mapped(torch.ones(3)), mapped(torch.zeros(3))
        with fk.Graph() as graph:
            kernels.scale(2, x, out)
        fk.add(x, 1, out=x)
        graph.replay()
        assert values(out).tolist() == [4, 4, 4]

    def test_a_linear_layer(self, mapped, place):
        theirs, ours, x = torch.nn.Linear(5, 3), ferrokern.torch.Linear(5, 3), torch.ones(2, 5)
        state = {name: mapped(tensor) for name, tensor in theirs.state_dict().items()}
        ours.load_state_dict(state, assign=True)
        assert_close(ours(x.to(place)).cpu(), theirs(x))

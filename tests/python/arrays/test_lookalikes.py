"""Inputs that look like ordinary ones, and results that a narrow dtype would spoil."""

import collections

import numpy as np
import pytest
import torch

import ferrokern as fk


def freed():
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
@pytest.mark.parametrize(
    ("make", "mention"),
    [
        (lambda: torch.masked.masked_tensor(torch.ones(2), torch.ones(2).bool()), "to_tensor"),
        (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(4)), "FakeTensor"),
        (lambda: torch._efficientzerotensor(4), "no memory"),
        (freed, "no memory"),
    ],
)
def test_a_tensor_without_memory_is_refused(make, mention):
    with pytest.raises(TypeError, match=f"`x`.*{mention}"):
        fk.sum(make())


def test_a_tensor_inside_a_functional_transform_is_refused():
    with pytest.raises(TypeError, match="`a`"):
        torch.func.functionalize(lambda x: fk.add(x, 1))(torch.ones(3, 4))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_never_dropped():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2))
        with pytest.raises(TypeError, match="`a` has a forward-mode gradient"):
            fk.add(dual, 1)
        assert fk.add(torch.ones(2), 1).tolist() == [2, 2]


@pytest.mark.parametrize("container", [list, tuple, collections.deque])
def test_a_mask_inside_a_sequence_is_never_dropped(container):
    with pytest.raises(TypeError, match="mask"):
        fk.asarray(container([np.ma.masked_array([1, 2], [0, 1])]))
    assert fk.asarray(container([np.array([1, 2])])).tolist() == [[1, 2]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_python_float_is_compared_in_the_arrays_dtype(device, dtype):
    largest = fk.max(fk.asarray([0.1, 0.05], dtype, device=device))
    assert (largest == 0.1, largest > 0.1, largest < 0.1) == (True, False, False)


def test_a_wider_out_gets_a_wider_sum(device):
    hundreds = np.full(1000, 100, np.float16)
    assert fk.sum(hundreds, out=np.zeros((), np.float32), device=device) == 100_000
    assert fk.mean(np.float32([1, 2, 2]), out=np.zeros(()), device=device) == 5 / 3

"""What the tests of the examples on tensor cores share."""

import torch


def normal(dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype) for shape in shapes]


def assert_near(found, exact, slack):
    """Allows one rounding to the dtype, and `slack` for the arithmetic before that."""
    limits = torch.finfo(found.dtype)
    tolerance = exact.abs().clamp(min=limits.tiny) * limits.eps / 2 + slack
    assert found.shape == exact.shape
    assert ((found.cpu() - exact).abs() <= tolerance).all()

"""Narrower choices of device than the `device` fixture's."""

import pytest

from benches.peaks import arch_in_use


def limited_to(arch):
    return pytest.mark.environment(FERROKERN_ARCH=arch)


def require_hopper(device):
    if device == "cuda" and arch_in_use(device) != 90:
        pytest.xfail("it needs sm_90a")


_CUDA = pytest.param("cuda", marks=pytest.mark.gpu)

# `cpu` has loops of its own, and uses NumPy's arrays where they lie.
on_gpu_kernels = pytest.mark.parametrize("device", [_CUDA, "sim"])

# `sim` is sm_90 by itself.
on_every_architecture = pytest.mark.parametrize(
    "device",
    [
        _CUDA,
        pytest.param("cuda", marks=[pytest.mark.gpu, limited_to("sm_80")], id="cuda-sm_80"),
        pytest.param("cuda", marks=[pytest.mark.gpu, limited_to("sm_75")], id="cuda-sm_75"),
        "sim",
        pytest.param("sim", marks=limited_to("sm_80"), id="sim-sm_80"),
        pytest.param("sim", marks=limited_to("sm_75"), id="sim-sm_75"),
    ],
)

"""Decides where a test runs: on which devices, in which process, and what happens without a GPU."""

import functools
import gc
import inspect
import os
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ferrokern as fk

pytest.register_assert_rewrite("support")

from support.mock_driver import build_in, simulated  # noqa: E402
from support.process import Child  # noqa: E402

GPU_IS_REQUIRED = os.environ.get("FERROKERN_DEVICE", "").strip().startswith("cuda")

# Otherwise each process that calls `torch.compile` tries out the CPU's vector instructions, and
# imports PyTorch once more for each set of them.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")
# JAX reads this when it first opens the GPU, and would otherwise take most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    # A kernel's first use compiles it, and `sim` is slow: neither is a fault of a strategy.
    suppress_health_check=[HealthCheck.too_slow],
)
# For a longer hunt: pytest --hypothesis-profile=thorough
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(scope="session", params=[pytest.param("cuda", marks=pytest.mark.gpu), "cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def toolchain():
    """The real cache's one-time set-up, which is too slow to do again."""
    fk.load(source=f"#[ferrokern_std::kernel] pub fn idle() {{}} // {uuid.uuid4()}")
    return Path(fk._native.Tools().cache, "toolchain").absolute()


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    return build_in(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def simulate(mock_driver):
    return functools.partial(simulated, mock_driver)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """One of PyTorch's and JAX's devices."""
    return request.param


@functools.cache
def why_there_is_no_gpu():
    try:
        fk.empty(0, device="cuda")
    except fk.CudaError as error:
        # A GPU that is listed but does not work is a failure, never a reason to skip.
        if any(name.startswith("cuda") for name in fk.devices()):
            raise
        return str(error)
    return None


def needs_gpu(item):
    return item.get_closest_marker("gpu") is not None


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "gpu: needs a GPU; skipped without one, unless FERROKERN_DEVICE=cuda"
    )
    config.addinivalue_line(
        "markers", "environment(**variables): runs in a child process that has these variables"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Collecting makes millions of objects that stay. The garbage collector need never visit them.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    if needs_gpu(item):
        item.extra_keyword_matches.add("cuda")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if needs_gpu(item) and (reason := why_there_is_no_gpu()):
        pytest.skip(reason)


def fail_if_skipped(report):
    if GPU_IS_REQUIRED and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"FERROKERN_DEVICE=cuda does not allow GPU tests to be skipped. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return fail_if_skipped(report) if needs_gpu(item) else report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    # A module that is skipped as a whole would take its GPU tests with it.
    return fail_if_skipped((yield))


# Some variables are read only once in a process. A module's tests share a child for each setting.
children = {}


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    marker = pyfuncitem.get_closest_marker("environment")
    if marker is None:
        return None
    setting, test = frozenset(marker.kwargs.items()), pyfuncitem.obj
    if setting not in children or not children[setting].is_alive():
        children[setting] = Child(marker.kwargs)
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    if failure := children[setting].call(test, arguments):
        pytest.fail(failure, pytrace=False)
    return True


@pytest.fixture(scope="module", autouse=True)
def _stop_children():
    yield
    while children:
        children.popitem()[1].stop()


@pytest.fixture
def numpy_does_not_warn():
    with np.errstate(all="ignore"):
        yield

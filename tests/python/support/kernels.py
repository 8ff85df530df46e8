"""Launches of user kernels, and what to expect of those that fail."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk

KERNELS = Path(__file__).parents[2] / "fixtures" / "kernels"
SAXPY = KERNELS / "saxpy.rs"

SHAPES = [
    (1, 1),
    (3, 33),
    (2, 1024),
    ((3,), (5,)),
    ((2, 3), (4, 5)),
    ((1, 4), (1, 1, 64)),
    ((2, 3, 4), (5, 3, 2)),
]
every_shape = pytest.mark.parametrize(("grid", "block"), SHAPES, ids=str)


def _form(device, arch=None):
    marks = [pytest.mark.environment(FERROKERN_ARCH=arch)] if arch else []
    marks += [pytest.mark.gpu] * (device == "cuda")
    return pytest.param(device, marks=marks, id="-".join(filter(None, [device, arch])))


# A kernel that multiplies tiles has other code for each of these. `target` is the device.
FORMS = [_form(name, arch) for name in ("sim", "cuda") for arch in (None, "sm_80", "sm_75")]
every_form = pytest.mark.parametrize("target", [_form("cpu"), *FORMS])


def ramp(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def launched_ptx(module):
    """The PTX modules that launches load. A kernel's `.ptx` would generate them again, as one."""
    return module.__native__.split_ptx


def function_in(ptx, symbol):
    """The definition of one kernel or function. A kernel's `.ptx` has all kernels of its source."""
    definition = rf"^\.[^\n]* {re.escape(symbol)}\([^;{{]*\{{.*?^\}}$"
    return re.search(definition, ptx, re.MULTILINE | re.DOTALL)[0]


@contextlib.contextmanager
def refused(kind, *words):
    """Expects an error whose message has each of `words`, which are patterns."""
    with pytest.raises(kind) as caught:
        yield
    message = str(caught.value)
    assert [word for word in words if not re.search(rf"\b({word})\b", message)] == [], message


def panic_of(kernel, *arguments, device, **launch):
    def launch_and_wait():
        kernel(*arguments, device=device, **launch)
        fk.synchronize(device)

    with pytest.raises(fk.KernelPanic) as caught:
        launch_and_wait()
    return caught.value


def assert_place(panic, path, code):
    """The panic points at the start of `code`, which is in `path` once."""
    before, _ = path.read_text().split(code)
    line, column = before.count("\n") + 1, len(before) - before.rindex("\n")
    assert (Path(panic.file).name, panic.line, panic.column) == (path.name, line, column)
    assert f"{path.name}:{line}" in str(panic)


def line_of(path, code):
    """`file:line` for `code`, which is in `path` once."""
    before, _ = path.read_text().split(code)
    return f"{path.name}:{len((before + '.').splitlines())}"


def assert_message(panic, device, message, on_gpu=...):
    """`on_gpu` is the message there if it differs, or `None` if it would have to be formatted."""
    expected = on_gpu if device == "cuda" and on_gpu is not ... else message
    assert panic.message == expected
    assert (expected or "`sim`") in str(panic)

"""Lets `torch.compile` see into a call of a kernel, at no cost to any other call.

Dynamo traces the `__call__` that it finds in a class's dictionary, if that is a Python function.
Python itself calls the class's slot, which stays the native one. The two do the same, so nothing
depends on which of them runs.
"""

import sys
from typing import Any

from ferrokern import _native
from ferrokern._kernels import Kernel


def __call__(self: Kernel, /, *arguments: Any, **keywords: Any) -> None:
    if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        from ferrokern.torch._kernel_calls import trace

        trace(self, arguments, keywords)
    else:
        _native.Launcher.__call__(self, *arguments, **keywords)


def install() -> None:
    _native.set_without_slot(Kernel, "__call__", __call__)

"""The pickled form of an operator.

Stored pickles name `restore_operator` in this module, so it must stay here, and must keep opening
every format that was released.
"""

import importlib
import inspect
import pickle
import sys
from collections.abc import Callable
from typing import Any

from torch.library import CustomOpDef

from ferrokern._pickle_format import FORMAT, check_format

_operators: dict[str, CustomOpDef] = {}


def add(name: str, operator: CustomOpDef, define: Callable[[], CustomOpDef] | None) -> None:
    """Makes an operator that is being defined picklable. `define` would define it again."""
    module = _running_module()

    def reduce(protocol: int) -> tuple[Any, ...]:
        # Importing is preferred, because the operator's functions may be lambdas.
        origin = module if _is_defined_by_importing(module, operator) else define
        return restore_operator, (FORMAT, name, origin)

    operator.__reduce_ex__ = reduce
    # Like a function, it is not copied with a module that holds it.
    operator.__deepcopy__ = lambda memo: operator
    _operators[name] = operator


def _running_module() -> str:
    """The name of the innermost module whose top-level code is running, or "" if there is none."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _is_defined_by_importing(name: str, operator: CustomOpDef) -> bool:
    module = sys.modules.get(name)
    if not hasattr(module, "__file__"):  # A notebook cannot be imported.
        return False
    # A spawned process imports the script, but does not call its `main`.
    is_script = module is sys.modules.get("__main__")
    return not is_script or any(value is operator for value in vars(module).values())


def restore_operator(version: int, *fields: Any) -> CustomOpDef:
    """As everywhere in PyTorch, an operator is known by its name, so an existing one is kept."""
    check_format(version)
    name, origin = fields
    if name not in _operators:
        importlib.import_module(origin) if isinstance(origin, str) else origin()
    if name not in _operators:
        raise pickle.UnpicklingError(
            f"the operator {name} was defined by the module {origin}, but importing that does not "
            "define it here; define it at a module's top level, and not under "
            "`if __name__ == '__main__'`"
        )
    return _operators[name]

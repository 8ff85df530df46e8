"""Packages that only some features need."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str, feature: str) -> ModuleType:
    """Imports `module`. If it is missing, the error names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}, which is not installed: "
            f"pip install 'ferrokern[{extra}]'",
            name=error.name,
        ) from error

"""The version of the pickle format, and the names by which pickles refer to our functions."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from ferrokern import _native

FORMAT = 1

Restorer = TypeVar("Restorer", bound=Callable[..., Any])


def check_format(version: int) -> None:
    if version != FORMAT:
        raise pickle.UnpicklingError(
            f"this was pickled in format {version}, and ferrokern {_native.__version__} "
            f"knows only format {FORMAT}; upgrade ferrokern"
        )


def restorer(function: Restorer) -> Restorer:
    """Makes pickles refer to `function` as a member of `ferrokern._pickling`, which must export it.

    A pickle stores the module and the name of the function that restores it. With this decorator,
    that function can live beside its class and move with it, and the stored name stays the same.
    """
    function.__module__ = "ferrokern._pickling"
    return function

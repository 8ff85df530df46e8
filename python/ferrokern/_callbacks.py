"""The functions that the native module calls.

The native module is the lowest layer, and imports nothing from the package. `__init__.py` passes it
this module instead, and python/src/callbacks.rs reads each function by its name.
"""

from ferrokern._arguments import convert
from ferrokern._indexing import get_items, set_items
from ferrokern._interrupts import choose_thread, is_between_cells, raising, show
from ferrokern._libraries import free_caches, library_of
from ferrokern._namespace.operands import has_own_rules
from ferrokern._numpy import apply_function, apply_ufunc
from ferrokern._numpy.overrides import offer_operator
from ferrokern._pickling import reduce_array
from ferrokern._printing import array_repr

__all__ = [
    "apply_function",
    "apply_ufunc",
    "array_repr",
    "choose_thread",
    "convert",
    "free_caches",
    "get_items",
    "has_own_rules",
    "is_between_cells",
    "library_of",
    "offer_operator",
    "raising",
    "reduce_array",
    "set_items",
    "show",
]

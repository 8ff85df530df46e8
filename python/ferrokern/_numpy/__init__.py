"""NumPy's own functions on an `fk.Array`. Dask operates on its chunks through them.

A function that has a counterpart here runs on the array's device. The rest run on a host copy, and
so does a call for which the counterpart raises `TypeError`, as for an option that it lacks.
"""

from ferrokern._numpy.functions import apply_function
from ferrokern._numpy.host import HostFallbackWarning
from ferrokern._numpy.ufuncs import apply_ufunc

__all__ = ["HostFallbackWarning", "apply_function", "apply_ufunc"]

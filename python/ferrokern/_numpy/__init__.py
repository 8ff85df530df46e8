"""NumPy's own functions on an `fk.Array`. Dask reaches its chunks through them.

Those that ferrokern has run on the array's device, and the rest on a copy on the host.
"""

from ferrokern._numpy.functions import apply_function
from ferrokern._numpy.ufuncs import apply_ufunc

__all__ = ["apply_function", "apply_ufunc"]

"""Rows for the kernels in the repository's examples/, against what would otherwise be written.

Each example has a module here, which describes it as a `Job`. It is timed against a twin: the
same algorithm in CUDA C++, from the module `twins`.
"""

from benches.examples.blur import Blur
from benches.examples.heat import HeatRun, HeatStep
from benches.examples.job import Example
from benches.examples.kmeans import Assignment, Round
from benches.examples.option_price import OptionPrice


def example_rows(quick: bool) -> list[Example]:
    plate = (19, 140) if quick else (8192, 8192)
    small_plate, recorded, replays = ((8, 8), 4, 3) if quick else ((256, 256), 100, 100)
    points, centres = (300, 5) if quick else (2**22, 64)
    image = (19, 37) if quick else (2160, 3840)
    estimates, rounds = (300, 4) if quick else (2**20, 64)
    return [
        Example("heat", HeatStep(plate, by_four=True)),
        Example("heat-scalar", HeatStep(plate, by_four=False)),
        Example("heat-graph", HeatRun(small_plate, recorded, replays)),
        Example("kmeans", Round(points, centres)),
        Example("kmeans-assign", Assignment(points, centres)),
        Example("blur", Blur(image)),
        Example("option-price", OptionPrice(estimates, rounds)),
    ]

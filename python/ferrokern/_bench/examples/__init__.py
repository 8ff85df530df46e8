"""Rows for the kernels in the repository's examples/, against what would otherwise be written.

The .rs files here are links to those, and a wheel holds their contents. Each has a module that
describes its `job`, and `twins` has the same algorithms in CUDA C++.
"""

from ferrokern._bench.examples.blur import Blur
from ferrokern._bench.examples.heat import HeatRun, HeatStep
from ferrokern._bench.examples.job import Example
from ferrokern._bench.examples.kmeans import Assignment, Round
from ferrokern._bench.examples.option_price import OptionPrice
from ferrokern._bench.examples.softmax import Softmax


def example_rows(quick: bool) -> list[Example]:
    plate, rows = ((19, 140), (5, 300)) if quick else ((8192, 8192), (16384, 4096))
    small_plate, recorded, replays = ((8, 8), 4, 3) if quick else ((256, 256), 100, 100)
    points, centres = (300, 5) if quick else (2**22, 64)
    image = (19, 37) if quick else (2160, 3840)
    estimates, rounds = (300, 4) if quick else (2**20, 64)
    return [
        Example("heat", HeatStep(plate, by_four=True), 0.95),
        Example("heat-scalar", HeatStep(plate, by_four=False), 0.95),
        Example("heat-graph", HeatRun(small_plate, recorded, replays), 2.0),
        Example("softmax-f32", Softmax(rows, "float32"), 1.0),
        Example("softmax-bf16", Softmax(rows, "bfloat16"), 1.0),
        Example("kmeans", Round(points, centres), 0.95),
        Example("kmeans-assign", Assignment(points, centres), 0.95),
        Example("blur", Blur(image), 0.95),
        Example("option-price", OptionPrice(estimates, rounds), 0.95),
    ]

"""Products, as M, K and N, named for the tile that an H100 with 132 multiprocessors chooses."""

# Of 16-bit floats. No tile divides them, and K is more than twice around each tile's ring.
TENSOR_CORE_CUTS = {
    "small": (1000, 1160, 968),
    "medium": (1264, 848, 1520),
    "large": (2040, 584, 2040),
    "narrow": (2040, 584, 1480),
    "split small": (120, 8200, 56),
    "split medium": (376, 16392, 632),
    "split large": (760, 8200, 1016),
    "split narrow": (760, 8200, 1144),
}

# Of float32, by planes.
PLANE_CUTS = {"small": (1001, 517, 777), "large": (1801, 517, 1923)}

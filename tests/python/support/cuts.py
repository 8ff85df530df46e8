"""The ways in which `matmul` can cut a product."""

# As M, K and N. No tile divides them, and K is more than twice around each tile's ring.
LARGE_CUTS = {
    "small": (1000, 1160, 968),
    "medium": (1264, 848, 1520),
    "large": (2040, 584, 2040),
    "narrow": (2040, 584, 1480),
    "split small": (120, 8200, 56),
    "split medium": (376, 16392, 632),
    "split large": (760, 8200, 1016),
    "split narrow": (760, 8200, 1144),
}

_FAMILIES = {
    "hopper": ("bfloat16", ["256x256", "256x192", "128x128", "128x64"]),
    "half": ("float16", ["192x192", "64x64"]),
    "planes": ("float32", ["128x128", "192x64", "128x64"]),
    "double": ("float64", ["128x128", "192x64", "128x64", "128x16", "64x16"]),
    "mmahalf": ("bfloat16", ["128x256", "128x128", "64x64"]),
    "mmadouble": ("float64", ["64x64", "32x32"]),
    "tiled": ("float32", ["128x256", "128x128", "64x64", "16x256", "32x128", "256x16"]),
}

# A dtype for each kernel that `_native.matmul_by` can force.
KERNELS = {f"{name} {tile}": dtype for name, (dtype, tiles) in _FAMILIES.items() for tile in tiles}


def kernels_of(*families):
    return [kernel for kernel in KERNELS if kernel.split()[0] in families]


def tile_of(kernel):
    """The rows and the columns of the result in one piece."""
    return [int(length) for length in kernel.split()[1].split("x")]

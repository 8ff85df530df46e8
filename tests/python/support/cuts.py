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

# For each of Hopper's kernels, a dtype and a product for which `sim` chooses it, with its four
# multiprocessors. A block gets several work tiles, and goes round its ring of stages.
SIM_CUTS = {
    "small": ("float16", (700, 200, 60)),
    "medium": ("bfloat16", (700, 270, 120)),
    "narrow": ("float16", (520, 270, 380)),
    "large": ("bfloat16", (520, 270, 500)),
    "f32_small": ("float32", (700, 330, 120)),
    "f32_large": ("float32", (500, 200, 380)),
    "f64_small": ("float64", (380, 70, 190)),
    "f64_large": ("float64", (249, 67, 505)),
}

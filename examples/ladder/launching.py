"""What the steps' launches have in common."""

import numpy as np

import ferrokern as fk

AnyArray = np.ndarray | fk.Array


def blocks_for(length: int, per_block: int) -> int:
    """Rounds up, so the last block may hang over the edge. A grid cannot be empty."""
    return max(1, (length + per_block - 1) // per_block)

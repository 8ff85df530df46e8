"""Ways to lay the same values out in memory."""

import itertools
from dataclasses import dataclass

import numpy as np

import ferrokern as fk
from support.dtypes import BFLOAT16

# No element made of this byte is zero, NaN or huge.
FILLER = 0x3D


@dataclass(frozen=True)
class Layout:
    """A view into a larger buffer. It suits any shape."""

    on_device: bool = False
    # In elements, for the buffer's last axis, the one before it, and so on in a cycle.
    steps: tuple[int, ...] = (1,)
    # Unused elements at both ends of each of the buffer's rows.
    margin: int = 0
    transposed: bool = False
    # Only NumPy can make these three.
    rotated: bool = False
    swapped: bool = False
    misaligned: bool = False

    def __call__(self, values, device):
        return self.with_buffer(values, device)[0]

    def with_buffer(self, values, device):
        """An array of `values` in this layout, and the buffer that it is a view of."""
        order = np.arange(values.ndim)
        order = order[::-1] if self.transposed else order
        order = np.roll(order, 1) if self.rotated else order
        stored = values.transpose(order)

        shape, index = [], [...]
        for length, step in zip(stored.shape[::-1], itertools.cycle(self.steps)):
            margin, span = 0 if shape else self.margin, length * abs(step)
            first, end = margin, margin + span
            if step < 0 and span:
                first, end = end - 1, first - 1 if first else None
            shape.insert(0, span + 2 * margin)
            index.insert(1, slice(first, end, step))

        buffer = self._allocate(shape, values.dtype)
        buffer[tuple(index)] = stored
        if not self.on_device:
            return buffer[tuple(index)].transpose(np.argsort(order)), buffer
        buffer = fk.asarray(buffer, device=device)
        view = buffer[tuple(index)]
        return view.T if self.transposed else view, buffer

    def _allocate(self, shape, dtype):
        if self.swapped and dtype != BFLOAT16:
            dtype = dtype.newbyteorder()
        offset = int(self.misaligned)
        memory = np.full(offset + int(np.prod(shape)) * dtype.itemsize, FILLER, np.uint8)
        return np.ndarray(shape, dtype, memory, offset)


HOST = Layout()
DEVICE = Layout(on_device=True)
TRANSPOSED = Layout(on_device=True, transposed=True)
SHIFTED = Layout(on_device=True, margin=1)
PADDED = Layout(on_device=True, margin=16)
STEPPED = Layout(on_device=True, steps=(-2, -1))

LAYOUTS = {
    "host": HOST,
    "host-fortran": Layout(transposed=True),
    "host-reversed": Layout(steps=(-1,)),
    "host-stepped": Layout(steps=(-2, -1), margin=1),
    "host-swapped": Layout(swapped=True),
    "host-misaligned": Layout(misaligned=True),
    "host-everything": Layout(steps=(2, -1), rotated=True, swapped=True, misaligned=True),
    "device": DEVICE,
    "device-transposed": TRANSPOSED,
    "device-shifted": SHIFTED,
    "device-padded": PADDED,
    "device-stepped": STEPPED,
}


def unmergeable(values, device):
    """A device array in which no two neighbouring axes can be walked as one."""
    index = tuple(slice(None, None, -1 if axis % 2 else 1) for axis in range(values.ndim))
    return fk.asarray(values[index], device=device)[index]

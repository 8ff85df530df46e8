"""Writes a PNG with the standard library alone, for the examples that draw."""

import struct
import zlib

import numpy as np


def png(pixels: np.ndarray) -> bytes:
    """The file for a uint8 array of the shape `(height, width, 3)`."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height, width, _ = pixels.shape
    eight_bit_rgb = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    unfiltered_rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", eight_bit_rgb)
        + chunk(b"IDAT", zlib.compress(unfiltered_rows))
        + chunk(b"IEND", b"")
    )

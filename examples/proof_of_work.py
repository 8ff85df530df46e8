"""Finds a proof of work with SHA-256 from the crate `sha2`, which was not written for GPUs."""

import hashlib

import numpy as np

import ferrokern as fk

SOURCE = """
use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::prelude::*;
use sha2::{Digest, Sha256};

/// Lowers `best` to the first nonce below `count` whose hash starts with `zeros` zero bits.
#[kernel]
pub fn search(header: [u8; 16], zeros: u32, count: usize, best: &AtomicU32) {
    for nonce in thread::grid_stride(count) {
        let mut message = [0; 20];
        message[..16].copy_from_slice(&header);
        message[16..].copy_from_slice(&(nonce as u32).to_le_bytes());
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(message).into();
        if u32::from_be_bytes([a, b, c, d]).leading_zeros() >= zeros {
            best.fetch_min(nonce as u32, Ordering::Relaxed);
        }
    }
}
"""
HEADER, ZEROS, COUNT = b"written in Rust!", 16, 2**19


def digest_with(nonce: int) -> str:
    return hashlib.sha256(HEADER + nonce.to_bytes(4, "little")).hexdigest()


def main() -> None:
    kernels = fk.load(source=SOURCE, dependencies={"sha2": "0.10"})
    best = np.array(COUNT, np.uint32)
    kernels.search(HEADER, ZEROS, COUNT, best, grid=256, block=256)

    assert best == next(n for n in range(COUNT) if int(digest_with(n), 16) < 2 ** (256 - ZEROS))
    print(f"the nonce {best} gives {digest_with(int(best))} on {fk.default_device()}")


if __name__ == "__main__":
    main()

//! Ampere's instructions, one at a time. Every kernel is for one warp.

use core::array::from_fn;

use ferrokern_std::ampere::copy;
use ferrokern_std::ampere::mma::{self, Factor};
use ferrokern_std::prelude::*;

/// Room for 16 bytes from each lane.
fn lane_slot() -> *mut u8 {
    shared::dynamic_shared_mem::<u8>().wrapping_add(16 * warp::lane_id() as usize)
}

/// Adds `a * b` to `sums`, each with an element for each lane.
///
/// # Safety
/// The warp must be whole.
#[kernel(T = [f16, bf16], min_arch = "sm_80")]
pub unsafe fn multiply_halves<T>(a: &[[T; 8]], b: &[[T; 4]], sums: Output<[f32; 4]>)
where
    T: Factor<Word = u32, Accumulator = f32>,
{
    for (lane, slot) in sums {
        // SAFETY: the caller's promise, and a word is two neighbouring values.
        unsafe {
            let a = (&raw const a[lane]).cast::<[u32; 4]>().read_unaligned();
            let b = (&raw const b[lane]).cast::<[u32; 2]>().read_unaligned();
            T::multiply(slot, a, b);
        }
    }
}

/// # Safety
/// The warp must be whole.
#[kernel(min_arch = "sm_80")]
pub unsafe fn multiply_doubles(a: &[[f64; 4]], b: &[[f64; 2]], sums: Output<[f64; 4]>) {
    for (lane, slot) in sums {
        // SAFETY: the caller's promise.
        unsafe { f64::multiply(slot, a[lane], b[lane]) };
    }
}

/// Puts `rows` in shared memory, and has each lane name the one at its byte of `offsets`.
///
/// # Safety
/// The warp must be whole, and have 512 bytes of shared memory. Each offset must be a row's.
#[kernel(min_arch = "sm_80")]
pub unsafe fn load_matrices(
    transpose: bool,
    rows: &[[u16; 8]],
    offsets: &[u32],
    out: Output<[u32; 4]>,
) {
    for (lane, slot) in out {
        // SAFETY: the caller's promise, and the barrier follows every write.
        unsafe {
            lane_slot().cast::<[u16; 8]>().write(rows[lane]);
            thread::sync_threads();
            let row = shared::dynamic_shared_mem::<u8>().add(offsets[lane] as usize);
            *slot = match transpose {
                true => mma::load_matrices::<true>(row),
                false => mma::load_matrices::<false>(row),
            };
        }
    }
}

/// Each lane copies `bytes` from its row of `source` over sevens, and gives the next lane's row.
/// `shifts` move the source and the target.
///
/// # Safety
/// The warp must be whole, and have 1024 bytes of shared memory. `source` must have a row to spare,
/// and the copies be as [`copy::start`] asks.
#[kernel(min_arch = "sm_80")]
pub unsafe fn copy_rows(
    bytes: u32,
    source: &[[u8; 16]],
    readable: &[u32],
    shifts: [u32; 2],
    out: Output<[u8; 16]>,
) {
    for (lane, slot) in out {
        // SAFETY: the caller's promise, and a wait and a barrier come before the read.
        unsafe {
            lane_slot().write_bytes(7, 16);
            let from = source.as_ptr().add(lane).cast::<u8>().add(shifts[0] as usize);
            let to = lane_slot().add(shifts[1] as usize);
            match bytes {
                4 => copy::start::<4>(to, from, readable[lane]),
                8 => copy::start::<8>(to, from, readable[lane]),
                _ => copy::start::<16>(to, from, readable[lane]),
            }
            copy::commit();
            copy::wait::<0>();
            thread::sync_threads();
            *slot = shared::dynamic_shared_mem::<[u8; 16]>().add((lane + 1) % 32).read();
        }
    }
}

/// Each lane copies its four values over zeros: three in a group each, and the last in none. It
/// reads them after a wait for all but `pending` groups, or after no wait if that is more than two.
///
/// # Safety
/// The warp must have 512 bytes of shared memory. What was not waited for is undefined.
#[kernel(min_arch = "sm_80")]
pub unsafe fn copy_in_groups(pending: u32, source: &[[f32; 4]], out: Output<[f32; 4]>) {
    let cells = lane_slot().cast::<f32>();
    for (lane, slot) in out {
        // SAFETY: the caller's promise, and each lane keeps to its own cells.
        unsafe {
            cells.write_bytes(0, 4);
            for i in 0..4 {
                copy::start::<4>(cells.add(i).cast(), (&raw const source[lane][i]).cast(), 4);
                if i < 3 {
                    copy::commit();
                }
                // The other lanes' groups must not count as this one's.
                thread::sync_threads();
            }
            match pending {
                0 => copy::wait::<0>(),
                1 => copy::wait::<1>(),
                2 => copy::wait::<2>(),
                _ => {}
            }
            *slot = from_fn(|i| cells.add(i).read_volatile());
        }
    }
}

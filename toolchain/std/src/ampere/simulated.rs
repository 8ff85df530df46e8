//! The Ampere instructions on the simulator.

use core::array::from_fn;
use core::cell::RefCell;
use core::ptr::null_mut;
use std::collections::VecDeque;
use std::vec::Vec;

use ferrokern_abi::hopper::{Instruction, SmallCopy};

use crate::float::Half;
use crate::platform::{execute, gather, lane_id, shared_address};
use crate::{bf16, f16, vector};

/// An asynchronous copy that has read its source, and will write its target at the wait.
pub struct PendingCopy {
    target: *mut u8,
    bytes: [u8; 16],
    /// It is zero once an mbarrier has taken the copy over.
    len: usize,
    /// How many groups have been committed since it started.
    age: u32,
}

std::thread_local! {
    /// The pending copies of the simulated thread that is running now, oldest first.
    pub static PENDING_COPIES: RefCell<VecDeque<PendingCopy>> =
        const { RefCell::new(VecDeque::new()) };
}

/// # Safety
/// The pointers must be valid, as [`super::copy::start`] requires.
#[track_caller]
pub unsafe fn start_copy<const BYTES: u32>(target: *mut u8, source: *const u8, readable: u32) {
    let len = BYTES as usize;
    let mut bytes = [0; 16];
    assert!((target.addr() | source.addr()).is_multiple_of(len), "misaligned asynchronous copy");
    assert!(readable <= BYTES, "a copy of {BYTES} bytes cannot read {readable}");
    // The target is filled with NaNs, which show in the results if it is read too early or was
    // still in use.
    // SAFETY: the caller guarantees `readable` bytes at `source` and `BYTES` at `target`.
    // `readable` was checked above, so it fits `bytes`.
    unsafe {
        if readable > 0 {
            bytes.as_mut_ptr().copy_from_nonoverlapping(source, readable as usize);
        }
        target.write_bytes(0xff, len);
    }
    PENDING_COPIES.with_borrow_mut(|all| all.push_back(PendingCopy { target, bytes, len, age: 0 }));
}

pub fn commit_copies() {
    PENDING_COPIES.with_borrow_mut(|all| all.iter_mut().for_each(|copy| copy.age += 1));
}

pub fn wait_for_copies<const PENDING: u32>() {
    let mut is_with_barrier = false;
    PENDING_COPIES.with_borrow_mut(|all| {
        while let Some(copy) = all.pop_front_if(|copy| copy.age > PENDING) {
            is_with_barrier |= copy.len == 0;
            // SAFETY: the caller of `start_copy` guaranteed that the target stays valid and unused
            // until this wait.
            unsafe { copy.target.copy_from_nonoverlapping(copy.bytes.as_ptr(), copy.len) };
        }
    });
    if is_with_barrier {
        // SAFETY: the instruction has no pointers.
        unsafe { execute(Instruction::WaitForCopies, null_mut()) };
    }
}

/// # Safety
/// There is no requirement here: the simulator checks the barrier. It is `unsafe` to match the GPU's
/// version.
#[inline]
#[track_caller]
pub unsafe fn arrive_after_copies(barrier: u32) {
    let copies = hand_over_copies();
    let arrive =
        Instruction::ArriveAfterCopies { barrier, copies: copies.as_ptr(), count: copies.len() };
    // SAFETY: the pointer and the count are those of one vector.
    unsafe { execute(arrive, null_mut()) };
}

/// Takes this thread's pending copies. An empty one stays for each group, which may still be waited for.
fn hand_over_copies() -> Vec<SmallCopy> {
    let mut pending = Vec::from(PENDING_COPIES.take());
    let own = pending.iter_mut().filter(|copy| copy.len > 0).map(|copy| {
        let len = core::mem::take(&mut copy.len) as u32;
        SmallCopy { target: shared_address(copy.target), len, bytes: copy.bytes }
    });
    let copies = own.collect();
    pending.dedup_by_key(|copy| copy.age);
    PENDING_COPIES.set(pending.into());
    copies
}

/// Gathers `value` from all 32 lanes, and returns a function from a lane to its value.
fn gather_all_lanes<T: Copy>(value: T) -> impl Fn(usize) -> T {
    let value_of = gather(u32::MAX, value);
    move |lane| value_of(lane as u32).expect("tensor cores need all 32 lanes of the warp")
}

/// # Safety
/// `row` must point at 16 readable and aligned bytes.
#[track_caller]
pub unsafe fn load_matrices<const TRANSPOSE: bool>(row: *const u8) -> [u32; 4] {
    // SAFETY: the caller guarantees that `row` points at 16 aligned bytes.
    let row_of = gather_all_lanes::<[u16; 8]>(unsafe { vector::load(row.cast()) });
    let lane = lane_id() as usize;
    from_fn(|matrix| {
        let [low, high] = [0, 1].map(|next| {
            let (row, column) = (lane / 4, lane % 4 * 2 + next);
            let (row, column) = if TRANSPOSE { (column, row) } else { (row, column) };
            u32::from(row_of(matrix * 8 + row)[column])
        });
        low | high << 16
    })
}

/// Computes this lane's four sums of an `mma.sync`. `unpack` returns the values in a word.
fn multiply<Word: Copy, F: Copy, const VALUES: usize>(
    sums: &mut [F; 4],
    (a, b): ([Word; 4], [Word; 2]),
    unpack: impl Fn(Word) -> [F; VALUES],
    mul_add: impl Fn(F, F, F) -> F,
) {
    let words_of = gather_all_lanes((a.map(&unpack), b.map(&unpack)));
    let lane = lane_id() as usize;
    for word in 0..8 {
        let (a, _) = words_of(lane / 4 * 4 + word % 4);
        for next in 0..2 {
            let (_, b) = words_of((lane % 4 * 2 + next) * 4 + word % 4);
            for half in 0..2 {
                let terms = a[word / 4 * 2 + half].into_iter().zip(b[word / 4]);
                let sum = &mut sums[2 * half + next];
                *sum = terms.fold(*sum, |sum, (a, b)| mul_add(a, b, sum));
            }
        }
    }
}

/// # Safety
/// There is no requirement here: if a lane is missing, this panics. It is `unsafe` to match the
/// GPU's version.
pub unsafe fn multiply_halves<T: Half>(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    let widen = |bits: u16| match T::IS_BF16 {
        true => bf16::from_bits(bits).to_f32(),
        false => f16::from_bits(bits).to_f32(),
    };
    multiply(sums, (a, b), |word| [word as u16, (word >> 16) as u16].map(widen), f32::mul_add);
}

/// # Safety
/// As for [`multiply_halves`].
pub unsafe fn multiply_halves_anywhere<T: Half>(
    sums: &mut [f32; 4],
    a: [u32; 4],
    b: [u32; 2],
    _lane: u32,
) {
    // SAFETY: it has no requirement.
    unsafe { multiply_halves::<T>(sums, a, b) }
}

/// # Safety
/// There is no requirement here: if a lane is missing, this panics. It is `unsafe` to match the
/// GPU's version.
pub unsafe fn multiply_doubles(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    multiply(sums, (a, b), |word| [word], f64::mul_add);
}

/// # Safety
/// There is no requirement here: if a lane is missing, this panics. It is `unsafe` to match the
/// GPU's version.
pub unsafe fn multiply_tf32(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    multiply(sums, (a, b), |word| [f32::from_bits(word & !0x1fff)], f32::mul_add);
}

/// # Safety
/// There is no requirement here: if a lane is missing, this panics. It is `unsafe` to match the
/// GPU's version.
pub unsafe fn multiply_i8(sums: &mut [i32; 4], a: [u32; 4], b: [u32; 2]) {
    let unpack = |word: u32| word.to_le_bytes().map(|byte| i32::from(byte.cast_signed()));
    multiply(sums, (a, b), unpack, |a, b, sum| sum.wrapping_add(a * b));
}

//! Recursion of each kind, and atomics on the stack. `black_box` keeps LLVM from removing either.

use core::fmt::{self, Write};
use core::hint::black_box;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use ferrokern_std::atomic::{AtomicF32, AtomicI64, AtomicU32};
use ferrokern_std::prelude::*;

#[inline(never)]
fn direct(depth: u32) -> u32 {
    if depth == 0 { 0 } else { black_box(direct(depth - 1)) + 1 }
}

#[inline(never)]
fn ping(depth: u32) -> u32 {
    if depth == 0 { 0 } else { black_box(pong(depth - 1)) + 1 }
}

#[inline(never)]
fn pong(depth: u32) -> u32 {
    if depth == 0 { 0 } else { black_box(ping(depth - 1) + 2) - 1 }
}

fn by_pointer(depth: u32) -> u32 {
    let next: fn(u32) -> u32 = black_box(by_pointer);
    if depth == 0 { 0 } else { next(depth - 1) + 1 }
}

trait Descend {
    fn descend(&self, next: &dyn Descend, depth: u32) -> u32;
}

impl Descend for u32 {
    fn descend(&self, next: &dyn Descend, depth: u32) -> u32 {
        if depth == 0 { 0 } else { next.descend(next, depth - 1) + self }
    }
}

#[inline(never)]
fn with_array<const LEN: usize>(depth: u32) -> u32 {
    let mut array = [1; LEN];
    black_box(&mut array);
    if depth == 0 { 0 } else { with_array::<LEN>(depth - 1) + array[depth as usize % LEN] }
}

/// Prints as that many dots.
struct Dots(u32);

impl fmt::Display for Dots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 { Ok(()) } else { write!(f, "{}.", Dots(self.0 - 1)) }
    }
}

struct Length(u32);

impl Write for Length {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text.len() as u32;
        Ok(())
    }
}

/// Gives `depth`, by the kind of recursion that the tests list at `kind`.
#[kernel]
pub fn recurse(kind: u32, depth: u32, out: Output<u32>) {
    for (_, slot) in out {
        *slot = match kind {
            0 => direct(depth),
            1 => ping(depth),
            2 => by_pointer(depth),
            3 => 1.descend(black_box(&1), depth),
            4 => with_array::<200>(depth),
            5 => with_array::<10_000>(depth),
            _ => {
                let mut length = Length(0);
                write!(length, "{}", Dots(depth)).unwrap();
                length.0
            }
        };
    }
}

/// Has a frame that is larger than the room for recursion.
#[kernel]
pub fn recurse_under_a_large_frame(depth: u32, out: Output<u32>) {
    let mut array = [0; 3000];
    black_box(&mut array);
    for (i, slot) in out {
        *slot = direct(depth) + array[i];
    }
}

#[inline(always)]
fn update(counter: &AtomicU32, wide: &AtomicI64, byte: &AtomicU8, sum: &AtomicF32) -> [i64; 8] {
    counter.fetch_add(7, SeqCst);
    counter.fetch_sub(1, Relaxed);
    counter.fetch_xor(3, Release);
    let failed = counter.compare_exchange(1, 2, SeqCst, Acquire).unwrap_or_else(|found| found);
    let exchanged = counter.compare_exchange(5, 12, AcqRel, Relaxed).unwrap_or(0);
    counter.fetch_nand(!0, Relaxed);
    wide.store(3, Release);
    wide.fetch_min(-4, Relaxed);
    byte.fetch_add(200, Relaxed);
    byte.fetch_or(1, Relaxed);
    sum.fetch_add(1.5, Relaxed);
    [
        failed.into(),
        exchanged.into(),
        (!counter.load(Acquire)).into(),
        wide.swap(9, Relaxed),
        wide.load(SeqCst),
        byte.load(Relaxed).into(),
        sum.fetch_add(2.5, SeqCst).ceil() as i64,
        sum.load(Relaxed) as i64,
    ]
}

/// Updates atomics that LLVM knows to be local, then ones that it does not, then a global one.
#[kernel]
pub fn local_atomics(i: usize, global: &[AtomicU32], out: Output<[[i64; 8]; 3]>) {
    for (element, slot) in out {
        let all: [(AtomicU32, AtomicI64, AtomicU8, AtomicF32); 2] = Default::default();
        slot[0] = update(&all[i].0, &all[i].1, &all[i].2, &all[i].3);
        let counters = [&all[1 - i].0, &global[element]];
        for (results, counter) in slot[1..].iter_mut().zip(black_box(&counters[..])) {
            let others: (AtomicI64, AtomicU8, AtomicF32) = Default::default();
            let (wide, byte, sum) = black_box(&others);
            *results = update(counter, wide, byte, sum);
        }
    }
}

/// `core` sorts with a buffer on the stack, steps pointers by a comparison's result, and recurses.
#[kernel]
pub fn sort(out: Output<[u32; 50]>) {
    for (_, row) in out {
        row.sort();
    }
}

//! Kernels that go wrong. The tests find a line by its text, so each of those is unique.

mod checks;

use ferrokern_std::prelude::*;

#[kernel]
pub fn gather(values: &[f32], indices: &[u32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = values[indices[i] as usize];
    }
}

#[kernel]
pub fn panic_at(block: [u32; 3], thread: [u32; 3]) {
    let (b, t) = (thread::block_idx(), thread::thread_idx());
    if [b.x, b.y, b.z] == block && [t.x, t.y, t.z] == thread {
        panic!("thread {thread:?} was chosen");
    }
}

#[kernel]
pub fn divide(dividend: i32, divisors: &[i32], out: Output<i32>) {
    for (i, slot) in out {
        *slot = dividend / divisors[i];
    }
}

#[kernel]
pub fn unwrap_first(values: &[f32], out: Output<f32>) {
    for (_, slot) in out {
        *slot = *values.first().unwrap();
    }
}

#[inline(never)]
fn look_up(values: &[f32], index: usize) -> f32 {
    values[index]
}

#[kernel]
pub fn fail(case: usize, values: &[f32], out: Output<f32>) {
    for (_, slot) in out {
        match case {
            0 => panic!("braces {{}} stay, and so does ü"),
            1 => assert!(values.is_empty()),
            2 => *slot = *values.get(8).expect("there is a ninth"),
            3 => *slot = u8::try_from(100 * values.len()).expect("it fits").into(),
            4 => *slot = values[1..case + 5].iter().sum(),
            _ => *slot = look_up(values, case),
        }
    }
}

#[kernel]
pub fn copy_positive(values: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = checks::positive(values[i]);
    }
}

#[kernel]
pub fn panic_before_a_barrier(out: Output<u32>) {
    assert_ne!(thread::thread_idx_x(), 37);
    let threads = block::sum(1);
    for (_, slot) in out {
        *slot = threads;
    }
}

#[kernel]
pub fn increment(out: Output<u8>) {
    for (_, slot) in out {
        *slot += 1;
    }
}

#[kernel]
pub fn debug_check(out: Output<u8>) {
    for (_, slot) in out {
        debug_assert!(*slot > 0, "only sim looks");
        *slot = 7;
    }
}

/// # Safety
/// No call is sound. It shows what a wild pointer does to a GPU.
#[kernel]
pub unsafe fn scribble(address: usize) {
    // SAFETY: it does not hold, so the test gives up a process for it.
    unsafe { (address as *mut u32).write_volatile(1) };
}

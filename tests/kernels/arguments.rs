//! A kernel for each kind of parameter. Each shows in its output what it was given.

use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::prelude::*;

#[kernel]
pub fn scale(factor: f32, source: &[f32], target: Output<f32>) {
    for (i, slot) in target {
        *slot = factor * source[i];
    }
}

#[kernel]
pub fn accumulate(source: &[f32], target: Output<f32>) {
    for (i, slot) in target {
        *slot += source[i];
    }
}

#[kernel]
pub fn sum_and_difference(left: &[f32], right: &[f32], sum: Output<f32>, difference: Output<f32>) {
    for (i, slot) in sum {
        *slot = left[i] + right[i];
    }
    for (i, slot) in difference {
        *slot = left[i] - right[i];
    }
}

#[kernel]
pub fn lengths(numbers: &[f32], pixels: &[[u8; 3]], target: Output<[u64; 2]>) {
    for (_, slot) in target {
        *slot = [numbers.len() as u64, pixels.len() as u64];
    }
}

#[kernel(T = [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64])]
pub fn reverse<T: Plain>(source: &[T], target: Output<T>) {
    for (i, slot) in target {
        *slot = source[source.len() - 1 - i];
    }
}

#[kernel(T = [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64])]
pub fn fill<T: Plain>(filler: T, target: Output<T>) {
    for (_, slot) in target {
        *slot = filler;
    }
}

#[kernel(S = [u8, i32], T = [f32, f64])]
pub fn convert<S: Plain + Into<f64>, T: Plain + From<u8>>(source: &[S], target: Output<T>) {
    for (i, slot) in target {
        *slot = T::from(source[i].into() as u8);
    }
}

#[kernel(T = [f64, f32])]
pub fn size_of_instance<T: Plain>(_number: T, target: Output<u32>) {
    for (_, slot) in target {
        *slot = size_of::<T>() as u32;
    }
}

#[kernel]
pub fn toggle(flip: bool, source: &[bool], target: Output<bool>) {
    for (i, slot) in target {
        *slot = source[i] != flip;
    }
}

/// Neighbours differ in alignment, so a mistake in the padding between them shows.
#[kernel]
pub fn mixed_scalars(
    byte: u8,
    signed: i128,
    short: i16,
    length: usize,
    unsigned: u128,
    offset: isize,
    target: Output<[u8; 16]>,
) {
    let values =
        [byte.into(), signed, short.into(), length as i128, unsigned as i128, offset as i128];
    for (i, slot) in target {
        *slot = values[i].to_le_bytes();
    }
}

#[kernel]
pub fn transform(matrix: [[f32; 3]; 2], point: [f32; 3], target: Output<f32>) {
    for (i, slot) in target {
        *slot = matrix[i].iter().zip(point).map(|(a, b)| a * b).sum();
    }
}

#[kernel]
pub fn swap_red_and_blue(pixels: &[[u8; 3]], target: Output<[u8; 3]>) {
    for (i, slot) in target {
        let [red, green, blue] = pixels[i];
        *slot = [blue, green, red];
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Particle {
    kind: u8,
    position: f64,
    velocity: f32,
}

#[kernel]
pub fn unpack(particle: Particle, target: Output<[f64; 3]>) {
    for (_, slot) in target {
        *slot = [particle.kind.into(), particle.position, particle.velocity.into()];
    }
}

#[kernel]
pub fn advance(particles: &[Particle], target: Output<Particle>) {
    for (i, slot) in target {
        let Particle { kind, position, velocity } = particles[i];
        *slot = Particle { kind, position: position + f64::from(velocity), velocity };
    }
}

#[kernel]
pub fn look_up(table: Constant<[u32; 64]>, keys: &[u8], target: Output<u32>) {
    for (i, slot) in target {
        *slot = table[usize::from(keys[i])];
    }
}

#[kernel]
pub fn broadcast(single: &f32, target: Output<f32>) {
    for (_, slot) in target {
        *slot = *single;
    }
}

#[kernel]
pub fn count(keys: &[u32], counts: &[AtomicU32]) {
    for i in thread::grid_stride(keys.len()) {
        counts[keys[i] as usize].fetch_add(1, Ordering::Relaxed);
    }
}

/// Writes -1 where there is no source.
///
/// # Safety
/// `target`, and `source` unless it is null, must hold `len` values.
#[kernel]
pub unsafe fn copy_raw(source: *const f32, target: *mut f32, len: usize) {
    for i in thread::grid_stride(len) {
        // SAFETY: `i` is below `len`, and no other thread has it.
        unsafe { *target.add(i) = if source.is_null() { -1.0 } else { *source.add(i) } };
    }
}

type Real = f32;
type Reals<'a> = &'a [Real];
type Results<'a> = Output<'a, Real>;

#[kernel]
pub fn scale_through_aliases(factor: Real, source: Reals, target: Results) {
    scale(factor, source, target);
}

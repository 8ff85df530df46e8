//! Kernels that take structs, enums and bools. Each shows in its output what it was given.

use core::num::{NonZeroI8, NonZeroU32};
use core::time::Duration;

use ferrokern_std::prelude::*;

/// Defines a kernel that writes some numbers about its one argument.
macro_rules! shows {
    ($($name:ident($value:ident: $ty:ty) => [$($number:expr),*];)*) => {$(
        #[kernel]
        pub fn $name($value: $ty, out: Output<f64>) {
            for (i, slot) in out {
                *slot = [$($number as f64),*][i];
            }
        }
    )*};
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct P {
    dt: f32,
    steps: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Point {
    x: f32,
    y: f32,
    z: f32,
}

/// It has the definition of `num_complex::Complex`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Complex<T> {
    re: T,
    im: T,
}

type Complex32 = Complex<f32>;

#[derive(Clone, Copy)]
pub struct Metres(f64);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scene {
    visible: bool,
    größe: f16,
    corners: [Point; 2],
    depth: Metres,
    seed: u128,
}

/// Rust puts the larger field first.
#[derive(Clone, Copy)]
pub struct Reordered {
    first: f32,
    rest: Aligned<[f32; 4]>,
}

/// Rust puts `b` first, as its size is a multiple of a larger power of two.
#[derive(Clone, Copy)]
pub struct Mix {
    a: [f32; 3],
    b: [f32; 4],
    c: f32,
}

/// Rust puts `divisor` first, as it has a value to spare for an enum's tag.
#[derive(Clone, Copy)]
pub struct Fraction {
    dividend: u32,
    divisor: NonZeroU32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Clip {
    lo: f32,
    hi: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layer {
    gain: f32,
    clip: Option<Clip>,
}

fn hi(clip: Option<Clip>) -> f32 {
    clip.map_or(-1.0, |clip| clip.hi)
}

#[repr(C, align(32))]
#[derive(Clone, Copy)]
pub struct Wide {
    values: [f32; 8],
}

#[repr(i32)]
#[derive(Clone, Copy)]
pub enum Mode {
    Off = -1,
    Low = 2,
    High = 10,
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub enum Shape {
    Empty,
    Disc { filled: bool, radius: NonZeroI8 },
}

fn area(shape: Shape) -> i32 {
    match shape {
        Shape::Empty => -1,
        Shape::Disc { filled, radius } => filled as i32 * i32::from(radius.get()),
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Job {
    modes: [Mode; 2],
    divisor: NonZeroU32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cell {
    weight: u8,
    alive: bool,
    walls: [bool; 2],
    age: u8,
    seen: bool,
}

fn code(cell: Cell) -> u32 {
    let flags = [cell.alive, cell.walls[0], cell.walls[1], cell.seen];
    u32::from(cell.weight) + u32::from(cell.age) + 1000 * flags.map(u32::from).iter().sum::<u32>()
}

shows! {
    p_by_value(p: P) => [p.dt, p.steps];
    p_as_constant(p: Constant<P>) => [p.dt, p.steps];
    p_by_reference(p: &P) => [p.dt, p.steps];
    p_in_slice(p: &[P]) => [p[1].dt, p[1].steps];
    p_in_view(p: View<P, 1>) => [p[[1]].dt, p[[1]].steps];
    two_points(points: [Point; 2]) => [points[0].x, points[1].y, points[1].z];
    points(points: &[Point]) => [points[0].x, points[1].y, points[1].z];
    complex(z: Complex32) => [z.re, z.im];
    complexes(z: &[Complex32]) => [z[1].re, z[1].im];
    scene(s: Scene) => [s.visible as u8, s.größe.to_f32(), s.corners[1].y, s.depth.0, s.seed];
    pair(pair: (u8, f32)) => [pair.0, pair.1];
    reordered(r: &[Reordered]) => [r[0].first, r[0].rest[3]];
    mix(m: Mix) => [m.a[0], m.b[0], m.c];
    mixes(m: &[Mix]) => [m[0].a[0], m[0].b[0], m[0].c];
    fraction(f: Fraction) => [f.dividend / f.divisor];
    maybe_clip(clip: Option<Clip>) => [hi(clip)];
    two_maybe_clips(clips: [Option<Clip>; 2]) => [hi(clips[0]), hi(clips[1])];
    maybe_clips(clips: &[Option<Clip>]) => [hi(clips[0]), hi(clips[1])];
    maybe_counts(counts: &[Option<u32>]) => [counts[0].unwrap_or(99)];
    maybe_gain(gain: Option<f32>) => [gain.unwrap_or(-1.0)];
    layer(layer: Layer) => [layer.gain, hi(layer.clip)];
    layer_as_tuple(layer: (f32, Option<Clip>)) => [layer.0, hi(layer.1)];
    mode(mode: Mode) => [mode as i32];
    modes(modes: &[Mode]) => [modes[0] as i32, modes[1] as i32];
    mode_view(modes: View<Mode, 2>) => [modes[[1, 0]] as i32];
    shape(shape: Shape) => [area(shape)];
    shapes(shapes: &[Shape]) => [area(shapes[0]), area(shapes[1])];
    job(job: Job) => [job.modes[1] as i32, 100 / job.divisor];
    divide(divisor: NonZeroU32) => [100 / divisor];
    divide_all(divisors: &[NonZeroU32]) => [100 / divisors[0], 100 / divisors[1]];
    maybe_divide(divisor: Option<NonZeroU32>) => [divisor.map_or(-1, |it| (100 / it) as i32)];
    maybe_mode(mode: Option<Mode>) => [mode.map_or(99, |mode| mode as i32)];
    letter(letter: char) => [letter as u32];
    duration(time: Duration) => [time.as_nanos()];
    table(table: [u32; 1100]) => [table[0], table[1099]];
    largest_table(table: Constant<[u32; 8180]>) => [table[0], table[8179]];
    cell(cell: Cell) => [code(cell)];
    cells(cells: &[Cell]) => [cells.iter().copied().map(code).sum::<u32>()];
    flags(flags: [bool; 4]) => [flags.map(u32::from).iter().sum::<u32>()];
    one_flag(flag: &bool) => [*flag as u8];
    count(mask: &[bool]) => [mask.iter().map(|&set| set as u32).sum::<u32>()];
    count_fours(mask: &[[bool; 4]]) => [mask.iter().filter(|&&set| set == [true; 4]).count()];
    same_halves(mask: &[bool]) => [(mask[..mask.len() / 2] == mask[mask.len() / 2..]) as u8];
}

#[kernel]
pub fn over_aligned(before: u8, wide: Wide, after: u8, out: Output<f64>) {
    for (i, slot) in out {
        *slot = [before.into(), wide.values[0], wide.values[7], after.into()][i].into();
    }
}

#[kernel(T = [f32, f64])]
pub fn size_of_complex<T>(_z: &[Complex<T>], out: Output<f64>) {
    for (_, slot) in out {
        *slot = size_of::<Complex<T>>() as f64;
    }
}

#[kernel]
pub fn raise(modes: Output<Mode>) {
    for (_, mode) in modes {
        *mode = if let Mode::Off = mode { Mode::Low } else { Mode::High };
    }
}

#[kernel]
pub fn clamp(x: &[f32], clip: Clip, out: Output<f32>) {
    for (i, slot) in out {
        *slot = x[i].max(clip.lo).min(clip.hi);
    }
}

#[kernel]
pub fn clear(shapes: Output<Shape>) {
    for (_, shape) in shapes {
        *shape = Shape::Empty;
    }
}

/// The compiler knows that a `bool` is below 2, so it leaves out the bounds check.
#[kernel]
pub fn one_hot(mask: &[bool], out: Output<[u8; 2]>) {
    for (i, slot) in out {
        slot[mask[i] as usize] = 1;
    }
}

#[kernel]
pub fn widen_view(mask: View<bool, 2>, out: Output<u32, 2>) {
    for (index, slot) in out.indexed() {
        *slot = mask[index] as u32;
    }
}

#[kernel]
pub fn invert(mask: Output<bool>) {
    for (_, slot) in mask {
        *slot = !*slot;
    }
}

#[kernel]
pub fn invert_rows(mask: Rows<bool>) {
    for (_, slot) in mask.into_iter().flatten() {
        *slot = !*slot;
    }
}

#[kernel]
pub fn age(cells: Output<Cell>) {
    for (_, cell) in cells {
        cell.age += cell.alive as u8 + cell.seen as u8;
    }
}

/// The optimiser may turn this into one load from either array.
#[kernel]
pub fn either(use_mask: bool, mask: &[bool], bytes: &[u8], out: Output<u8>) {
    for (i, slot) in out {
        *slot = if use_mask { mask[i] as u8 } else { bytes[i] };
    }
}

#[kernel]
pub fn _native(out: Output<f64>) {
    for (_, slot) in out {
        *slot = 1.0;
    }
}

macro_rules! doubled {
    ($number:expr) => {
        #[kernel]
        pub fn from_a_macro(out: Output<f64>) {
            for (_, slot) in out {
                *slot = $number * 2.0;
            }
        }
    };
}

doubled!(1.0 + 2.0);

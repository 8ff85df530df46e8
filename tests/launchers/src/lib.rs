#[path = "../all-kinds/src/settings.rs"]
mod settings;

pub use settings::Settings;

// SAFETY: the kernels use the same file.
unsafe impl ferrokern::KernelStruct for Settings {}

ferrokern::include_kernels!(pub all_kinds);

/// Each of these differs from the first in one place.
///
/// ```no_run
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// areas(&stream, &x, &mut out);
/// ```
/// ```compile_fail,E0308
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// copy_i64(&stream, &x, &mut out);
/// ```
/// ```compile_fail,E0308
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// areas(&stream, &x, &out);
/// ```
/// ```compile_fail,E0277
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// areas(&stream, &x, &mut out.view());
/// ```
/// ```compile_fail,E0502
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// areas(&stream, &out, &mut out);
/// ```
/// ```compile_fail,E0308
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// transpose(&stream, &x, &mut out);
/// ```
/// ```compile_fail,E0061
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// areas(&stream, &mut out);
/// ```
/// ```compile_fail,E0133
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// offsets(&stream, &x, &mut out.cast(&stream).unwrap());
/// ```
/// ```compile_fail,E0133
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// poke(&stream, 1, &mut out.cast(&stream).unwrap());
/// ```
/// ```compile_fail,E0133
/// # use launchers::{all_kinds::*, arrays};
/// let (stream, x, mut out) = arrays();
/// pairs(&stream, 'x', &mut out);
/// ```
pub fn arrays() -> (ferrokern::Stream, ferrokern::Array<f32>, ferrokern::Array<f32>) {
    let stream = ferrokern::Device::preferred().unwrap().default_stream();
    let x = ferrokern::Array::from_slice(&stream, &[1.0, 2.0, 3.0, 4.0], &[2, 2]).unwrap();
    let out = ferrokern::Array::zeros(&stream, &[2]).unwrap();
    (stream, x, out)
}

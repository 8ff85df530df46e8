use ferrokern::{self as fk, Array, Device, DeviceKind, Error};

use crate::{assert_holds, on_every_device, ramp};

macro_rules! assert_refused {
    ($($call:expr => $variant:ident, $words:literal;)*) => {$(
        let error = $call.map(drop).unwrap_err();
        assert!(matches!(error, Error::$variant { .. }), "{error:?}");
        assert!(error.to_string().contains($words), "{error}");
    )*};
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "it must be refused")]
fn shapes_axes_and_indices() {
    on_every_device(|stream| {
        let (x, mut out) = (ramp(stream, &[2, 3])?, ramp(stream, &[2])?);
        assert_refused! {
            Array::from_slice(stream, &[1, 2], &[3]) => Shape, "2 values";
            Array::<u8>::zeros(stream, &[usize::MAX, 2]) => Shape, "too big";
            Array::<u8>::zeros(stream, &[1; 65]) => Shape, "at most 64 axes";
            x.item(stream) => Shape, "(2, 3)";
            x.copy_to_slice(stream, &mut [0; 5]) => Shape, "5 values";
            out.copy_from_slice(stream, &[0]) => Shape, "1 values";
            out.assign(stream, &x) => Shape, "broadcast";
            fk::add(stream, &x, &x.t()) => Shape, "`b` has shape (3, 2)";
            fk::add_assign(stream, &mut out, &x.t()) => Shape, "(3, 2)";
            fk::negative_into(stream, &x, &mut out) => Shape, "`out`";
            fk::matmul(stream, &x, &x) => Shape, "(2, 3)";
            fk::max(stream, &ramp(stream, &[0])?, ..) => Shape, "empty";
            fk::sum(stream, &x, isize::MIN) => Axis, "out of bounds";
            fk::sum(stream, &x, usize::MAX) => Axis, "out of bounds";
            x.t().reshape(&[6]) => Shape, "copy";
            x.view().reshape(&[5]) => Shape, "size 6";
            x.view().permute(&[0, 0]) => Shape, "(0, 0)";
            x.view().select(0, isize::MIN) => Index, "out of bounds";
            x.view().slice(2, ..) => Axis, "axis 2";
            x.view().slice(0, ..=usize::MAX) => Index, "size 2";
            x.view().slice(1, 2..1) => Index, "2..1";
            x.view().step_by(0, 0) => Index, "zero";
            x.view().insert_axis(3) => Axis, "axis 3";
        }
        assert_holds(&out, &[2], &[0, 1]);
        Ok(())
    });
}

#[test]
fn too_little_memory() {
    on_every_device(|stream| {
        let nothing = Array::<f64>::zeros(stream, &[1 << 29, 0])?;
        assert_refused! {
            Array::<f32>::zeros(stream, &[1 << 58]) => OutOfMemory, "could not allocate";
            fk::matmul(stream, &nothing, &nothing.t()) => OutOfMemory, "could not allocate";
        }
        assert_holds(&ramp(stream, &[2])?, &[2], &[0, 1]);
        Ok(())
    });
}

#[test]
fn devices() -> fk::Result<()> {
    let [cpu, sim] =
        [DeviceKind::Cpu, DeviceKind::Sim].map(|kind| Device::new(kind).unwrap().default_stream());
    let x = ramp(&cpu, &[2])?;
    assert_refused! {
        Device::new(DeviceKind::Cuda(200)) => Unavailable, "not available";
        "gpu".parse::<DeviceKind>() => Invalid, "unknown device";
        fk::add(&sim, 1, &x) => DeviceMismatch, "`b` is on cpu";
        x.to_vec(&sim) => DeviceMismatch, "on cpu";
    }
    Ok(())
}

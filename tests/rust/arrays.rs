use ferrokern::{Array, Device, bf16, f8e4m3, f8e5m2};

use crate::{assert_holds, on_every_device, ramp};

#[test]
fn new_arrays() {
    on_every_device(|stream| {
        assert_holds(&Array::<u8>::zeros(stream, &[2, 1])?, &[2, 1], &[0, 0]);
        assert_holds(&Array::full(stream, &[], u64::MAX)?, &[], &[u64::MAX]);
        assert_holds(&Array::full(stream, &[2], true)?, &[2], &[true, true]);
        let empty = ramp(stream, &[3, 0])?;
        assert_eq!((empty.len(), empty.is_empty(), empty.device()), (0, true, stream.device()));
        assert_eq!(format!("{empty:?}"), format!("Array<i32>([3, 0] on {})", stream.device()));
        Ok(())
    });
}

#[test]
fn views() {
    on_every_device(|stream| {
        let x = ramp(stream, &[2, 3])?;
        assert_holds(&x.t(), &[3, 2], &[0, 3, 1, 4, 2, 5]);
        assert_holds(&x.view().slice(1, 1..=2)?.select(0, 1)?, &[2], &[4, 5]);
        assert_holds(&x.view().slice(1, 3..)?.step_by(1, -1)?, &[2, 0], &[]);
        assert_holds(&x.view().step_by(1, 2)?.step_by(0, isize::MIN)?, &[1, 2], &[3, 5]);
        assert_holds(&x.t().copy(stream)?.reshape(&[6])?, &[6], &[0, 3, 1, 4, 2, 5]);
        assert_holds(&x.insert_axis(0)?.permute(&[2, 0, 1])?, &[3, 1, 2], &[0, 3, 1, 4, 2, 5]);
        Ok(())
    });
}

#[test]
fn writes_through_views() {
    on_every_device(|stream| {
        let mut x = ramp(stream, &[2, 3])?;
        x.view_mut().select(1, 0)?.copy_from_slice(stream, &[-1, -2])?;
        x.view_mut().slice(1, 1..)?.assign(stream, &ramp(stream, &[2])?)?;
        let mut found = [0; 6];
        x.copy_to_slice(stream, &mut found)?;
        assert_eq!(found, [-1, 0, 1, -2, 0, 1]);
        Ok(())
    });
}

#[test]
fn a_large_slice_is_free_again_when_the_call_returns() {
    on_every_device(|stream| {
        let mut values: Vec<u32> = (0..1 << 20).collect();
        let x = Array::from_slice(stream, &values, &[1 << 20])?;
        values.fill(0);
        assert!(x.to_vec(stream)?.into_iter().eq(0..1 << 20));
        Ok(())
    });
}

#[test]
fn casts_and_copies_between_devices() {
    on_every_device(|stream| {
        let x = ramp(&Device::cpu()?.default_stream(), &[3])?.cast::<bf16>(stream)?;
        assert_eq!(x.device(), stream.device());
        assert_holds(&x, &[3], &[0.0, 1.0, 2.0].map(bf16::from_f32));
        let back = x.cast::<bool>(&Device::cpu()?.default_stream())?;
        assert_holds(&back, &[3], &[false, true, true]);
        Ok(())
    });
}

#[test]
fn eight_bit_floats_are_stored_and_cast() {
    on_every_device(|stream| {
        let x = Array::from_slice(stream, &[-0.3f32, 400.0, 1e5], &[3])?.cast::<f8e5m2>(stream)?;
        assert_holds(&x, &[3], &[-0.3125, 384.0, f32::INFINITY].map(f8e5m2::from_f32));
        let bits = x.cast::<f8e4m3>(stream)?.bitcast::<u8>()?;
        assert_holds(&bits, &[3], &[0xaa, 0x7c, 0x7f]);
        assert_holds(&Array::full(stream, &[], f8e4m3::MAX)?.cast::<i32>(stream)?, &[], &[448]);
        Ok(())
    });
}

#[test]
fn threads_share_an_array() {
    on_every_device(|stream| {
        let x = &ramp(stream, &[100])?;
        let sum = || {
            let own = ferrokern::Stream::new(x.device())?;
            ferrokern::sum(&own, x, ..)?.item(&own)
        };
        for total in
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(sum)).map(|t| t.join()))
        {
            assert_eq!(total.unwrap()?, 4950);
        }
        Ok(())
    });
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_of_any_strides() {
    use ndarray::s;

    on_every_device(|stream| {
        let host = ndarray::Array::from_shape_fn((4, 6), |(i, j)| (10 * i + j) as f32);
        let row = host.row(1);
        let views = [
            host.t(),
            host.slice(s![..;-1, 1..;2]),
            host.slice(s![..0, ..]),
            row.broadcast((3, 6)).unwrap(),
        ];
        for view in views {
            assert_eq!(Array::from_ndarray(stream, &view)?.to_ndarray(stream)?, view.into_dyn());
        }
        Ok(())
    });
}

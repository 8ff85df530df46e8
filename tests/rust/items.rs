//! Arrays of structs, and arrays whose memory another library uses.

use std::sync::Arc;

use ferrokern::{self as fk, Array, Device, DeviceKind, Error, Plain, Result, Stream};

use crate::{assert_holds, on_every_device, ramp};

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
struct Pair {
    first: i32,
    second: i32,
}

fn pair(i: i32) -> Pair {
    Pair { first: 2 * i, second: 2 * i + 1 }
}

fn pairs(stream: &Stream) -> Result<Array<Pair>> {
    Array::from_slice(stream, &[0, 1, 2, 3, 4, 5].map(pair), &[2, 3])
}

#[test]
fn an_array_of_structs_has_the_views_of_any_other() {
    on_every_device(|stream| {
        let x = pairs(stream)?;
        assert_eq!((x.len(), x.strides(), x.is_contiguous()), (6, &[24, 8][..], true));
        assert_eq!((x.t().strides(), x.t().is_contiguous()), (&[8, 24][..], false));
        assert_holds(&x.t().copy(stream)?.reshape(&[6])?, &[6], &[0, 3, 1, 4, 2, 5].map(pair));
        assert_holds(&x.view().slice(1, 1..)?.step_by(1, -1)?, &[2, 2], &[2, 1, 5, 4].map(pair));
        assert_holds(&x.view().slice(0, 2..)?.reshape(&[3, 0])?, &[3, 0], &[]);
        let column = x.view().select(1, 2)?.insert_axis(1)?.permute(&[1, 0])?;
        assert_holds(&column, &[1, 2], &[2, 5].map(pair));
        assert_eq!(x.view().select(0, 1)?.select(0, 0)?.item(stream)?, pair(3));
        assert_holds(
            &x.copy(&Device::cpu()?.default_stream())?.select(0, 0)?,
            &[3],
            &[0, 1, 2].map(pair),
        );
        assert!(format!("{x:?}").contains("Pair>([2, 3] on"));

        // No method reaches the bytes of a struct as if they were an axis.
        let outcomes = [x.view().select(2, 0), x.view().slice(2, ..), x.view().step_by(2, 2)];
        assert!(outcomes.iter().all(|it| matches!(it, Err(Error::Axis { axis: 2, rank: 2 }))));
        assert!(x.view().insert_axis(3).is_err() && x.view().permute(&[0, 2, 1]).is_err());
        Ok(())
    });
}

#[test]
fn structs_are_written() {
    on_every_device(|stream| {
        assert_holds(&Array::zeros(stream, &[1])?, &[1], &[Pair { first: 0, second: 0 }]);
        let mut x = Array::full(stream, &[2, 3], pair(9))?;
        x.view_mut().select(1, 0)?.copy_from_slice(stream, &[7, 8].map(pair))?;
        x.view_mut().select(1, 2)?.assign(stream, &pairs(stream)?.select(1, 1)?)?;
        assert_holds(&x, &[2, 3], &[7, 9, 1, 8, 9, 4].map(pair));
        Ok(())
    });
}

#[test]
fn a_bitcast_splits_or_joins_items() {
    on_every_device(|stream| {
        let mut x = pairs(stream)?;
        fk::multiply_assign(stream, &mut x.view_mut().bitcast::<i32>()?.select(2, 1)?, -1)?;
        assert_eq!(x.select(0, 0)?.select(0, 1)?.item(stream)?, Pair { first: 2, second: -3 });
        let numbers = ramp(stream, &[3, 2])?;
        assert_holds(&numbers.view().step_by(0, -1)?.bitcast()?, &[3], &[2, 1, 0].map(pair));
        assert_holds(&Array::full(stream, &[], 1.0f32)?.bitcast()?, &[], &[0x3f80_0000u32]);
        assert_holds(&ramp(stream, &[0, 2])?.bitcast::<Pair>()?, &[0], &[]);

        let bytes = Array::from_slice(stream, &[9u8, 1, 1, 9, 2, 0], &[2, 3])?;
        let misaligned = bytes.slice(1, 1..)?.bitcast::<u16>()?;
        assert_eq!(fk::sum(stream, &misaligned, ..)?.item(stream)?, 259);

        for refused in [numbers.t(), numbers.t().slice(1, ..2)?, numbers.view().step_by(1, -1)?] {
            assert!(refused.bitcast::<Pair>().unwrap_err().to_string().contains("whole last axis"));
        }
        assert!(numbers.bitcast::<[u8; 3]>().unwrap_err().to_string().contains("cannot be split"));
        Ok(())
    });
}

#[test]
fn an_empty_array_holds_valid_items() {
    on_every_device(|stream| {
        drop(Array::full(stream, &[100], 7u8)?);
        let flags = Array::<bool>::empty(stream, &[100])?;
        assert_holds(&flags, &[100], &[false; 100]);
        assert_eq!(Array::<Pair>::empty(stream, &[2, 3])?.to_vec(stream)?.len(), 6);
        let graph = stream.capture(|stream| Array::<bool>::empty(stream, &[3]).map(drop))?;
        assert!(graph.is_empty());
        Ok(())
    });
}

#[test]
fn cpu_initialises_an_empty_array() -> Result<()> {
    let stream = Device::cpu()?.default_stream();
    drop(Array::full(&stream, &[77_777], 7u8)?);
    assert_holds(&Array::empty(&stream, &[77_777])?, &[77_777], &[0u8; 77_777]);
    Ok(())
}

#[test]
fn a_device_pointer_and_a_borrowed_array_share_memory() {
    on_every_device(|stream| {
        let (mut x, owner) = (pairs(stream)?, Arc::new(()));
        let mut row = x.view_mut().select(0, 1)?;
        let pointer = row.device_ptr_mut(stream)?;
        // SAFETY: the row is three contiguous pairs, which only this array uses while `pointer` lives.
        let mut alias = unsafe { Array::borrowed(stream, pointer.address(), &[2], owner.clone()) }?;
        alias.assign(stream, pair(9))?;
        assert_eq!(Arc::strong_count(&owner), 2);
        drop(alias);
        stream.device().synchronize()?;
        assert_eq!(Arc::strong_count(&owner), 1);
        drop(pointer);
        assert_holds(&x, &[2, 3], &[0, 1, 2, 9, 9, 5].map(pair));
        Ok(())
    });
}

#[test]
fn sharing_refuses_a_graph_another_device_and_null() -> Result<()> {
    let (cpu, sim) =
        (Device::cpu()?.default_stream(), Device::new(DeviceKind::Sim)?.default_stream());
    let x = ramp(&cpu, &[2])?;
    assert!(matches!(x.device_ptr(&sim), Err(Error::DeviceMismatch { .. })));
    let error = cpu.capture(|stream| x.device_ptr(stream).map(drop)).unwrap_err();
    assert!(error.to_string().contains("cannot record"), "{error}");
    // SAFETY: a null address is refused before anything could use it.
    let error = unsafe { Array::<f32>::borrowed(&cpu, 0, &[1], ()) }.unwrap_err();
    assert!(error.to_string().contains("null"), "{error}");
    Ok(())
}

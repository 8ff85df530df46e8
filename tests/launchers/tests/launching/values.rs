//! Structs that derive `Plain`, `Option`s and tuples.

use std::num::NonZero;

use ferrokern::{Array, Complex, Error, Result, bf16, f8e4m3, f8e5m2};
use launchers::all_kinds::{self, Body, Line, Mass};
use launchers::arrays;

fn body(x: f32) -> Body {
    Body { position: [x, -x], mass: Mass(bf16::ONE, [7, 8]), r#type: 9, id: usize::MAX }
}

#[test]
fn a_derived_struct_goes_by_value_and_in_arrays() -> Result<()> {
    let (stream, ..) = arrays();
    let bodies = Array::from_slice(&stream, &[1.0, 2.0, 3.0, 4.0].map(body), &[2, 2])?;
    let mut out = Array::empty(&stream, &[2, 2])?;
    all_kinds::shift_bodies(&stream, body(10.0), None, None, &bodies.t(), &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [11.0, 13.0, 12.0, 14.0].map(body));
    let more = Some(body(100.0));
    all_kinds::shift_bodies(&stream, body(0.0), more, Some(&bodies), &bodies, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [102.0, 103.0, 104.0, 105.0].map(body));
    let error = all_kinds::shift_bodies(
        &stream,
        body(0.0),
        None,
        None,
        &bodies.view().select(0, 0)?,
        &mut out,
    );
    assert!(matches!(error, Err(Error::DType(_))));
    Ok(())
}

#[test]
fn eight_bit_floats_go_by_value_and_in_arrays() -> Result<()> {
    let (stream, ..) = arrays();
    let x = Array::from_slice(&stream, &[-1.5, 4096.0].map(f8e5m2::from_f32), &[2])?;
    let mut out = Array::empty(&stream, &[2])?;
    all_kinds::scale_float8(&stream, &x, f8e4m3::from_f32(1.5), &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [f8e4m3::from_f32(-2.25), f8e4m3::MAX]);
    Ok(())
}

#[test]
fn complex_numbers_go_by_value_in_structs_and_in_arrays() -> Result<()> {
    let (stream, ..) = arrays();
    let z = Array::full(&stream, &[1], Complex::new(1.0, 2.0))?;
    let mut out = Array::empty(&stream, &[1])?;
    all_kinds::along_line(&stream, Line { slope: Complex::I }, Complex::ONE, &z, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [Complex::new(-1.0, 1.0)]);
    Ok(())
}

#[test]
fn tiles_hold_a_derived_struct() -> Result<()> {
    let (stream, ..) = arrays();
    let masses = Vec::from_iter((0..6).map(|i| Mass(bf16::ONE, [i, 1])));
    let masses = Array::from_slice(&stream, &masses, &[2, 3])?;
    let mut out = Array::empty(&stream, &[3, 2])?;
    all_kinds::transpose(&stream, &masses, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, masses.t().to_vec(&stream)?);
    Ok(())
}

#[test]
fn options_and_tuples_go_by_value() -> Result<()> {
    let (stream, ..) = arrays();
    let mut out = Array::zeros(&stream, &[6])?;
    all_kinds::composites(
        &stream,
        None,
        (NonZero::new(1), 2.5, None, [Some(true), None]),
        &mut out,
    )?;
    assert_eq!(out.to_vec(&stream)?, [-1.0, 1.0, 2.5, -1.0, 1.0, -1.0]);
    all_kinds::composites(
        &stream,
        Some(0.5),
        (None, 0.0, Some('a'), [None, Some(false)]),
        &mut out,
    )?;
    assert_eq!(out.to_vec(&stream)?, [0.5, 0.0, 0.0, 97.0, -1.0, 0.0]);
    Ok(())
}

#[test]
fn their_bytes_are_taken_too_and_checked() -> Result<()> {
    let (stream, ..) = arrays();
    let mut out = Array::zeros(&stream, &[6])?;
    all_kinds::composites(&stream, None, [0; 16], &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [-1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let error = all_kinds::composites(&stream, [9; 8], [0; 16], &mut out).unwrap_err();
    assert!(error.to_string().contains("not a valid `Option<f32>`"), "{error}");
    Ok(())
}

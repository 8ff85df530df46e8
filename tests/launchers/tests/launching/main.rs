mod on_mock_driver;
mod values;

use ferrokern::{Array, DeviceKind, Error, LaunchConfig, Order, Result, bf16, f16};
use launchers::{Settings, all_kinds, arrays};

#[test]
fn values_arrive() -> Result<()> {
    let (stream, ..) = arrays();
    let (mut out, half) = (Array::zeros(&stream, &[5])?, bf16::from_f32(0.5));
    let settings = Settings { negate: true, offset: 2.5 };
    all_kinds::values(&stream, 7usize, half, [[0, -3]], 1 << 100, settings, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [7.0, 0.5, -3.0, 2f64.powi(100), -2.5]);
    Ok(())
}

#[test]
fn views_instances_and_structs() -> Result<()> {
    let (stream, x, mut out) = arrays();
    all_kinds::areas(&stream, &x, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [2.0, 12.0]);
    let mut stack = Array::zeros(&stream, &[2, 2, 2])?;
    all_kinds::copy_i64(&stream, &x.cast(&stream)?.t(), &mut stack.view_mut().select(0, 1)?)?;
    assert_eq!(stack.to_vec(&stream)?, [0, 0, 0, 0, 1, 3, 2, 4]);
    Ok(())
}

#[test]
fn an_output_may_be_strided() -> Result<()> {
    let (stream, x, _) = arrays();
    let mut u = Array::zeros(&stream, &[3, 3])?;
    all_kinds::copy_f32(&stream, &x, &mut u.view_mut().slice(0, 1..)?.step_by(1, -2)?)?;
    assert_eq!(u.to_vec(&stream)?, [0.0, 0.0, 0.0, 2.0, 0.0, 1.0, 4.0, 0.0, 3.0]);
    Ok(())
}

#[test]
fn groups_and_a_scatter_need_no_grid() -> Result<()> {
    let (stream, mut x, mut out) = arrays();
    all_kinds::row_sums(&stream, &x, &mut out)?;
    all_kinds::diagonal(&stream, &out, &mut x)?;
    assert_eq!(x.to_vec(&stream)?, [3.0, 2.0, 3.0, 7.0]);
    Ok(())
}

#[test]
fn an_option_takes_an_array_or_none() -> Result<()> {
    let (stream, x, mut out) = arrays();
    all_kinds::optional(&stream, None, None, None, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [1.0, 1.0]);
    let (mut count, points) = (Array::<u32>::zeros(&stream, &[1])?, Some(&x));
    let points = points.map(|it| it as _);
    all_kinds::optional(&stream, Some(&x.t()), points, Some(&mut count), &mut out)?;
    assert_eq!((out.to_vec(&stream)?, count.item(&stream)?), (vec![2.0, 12.0], 2));
    Ok(())
}

#[test]
fn a_tensor_map_takes_an_array_of_any_strides() -> Result<()> {
    let (stream, x, _) = arrays();
    let mut y = Array::<f32>::full(&stream, &[3, 5], 7.0)?;
    let mut out = Array::zeros(&stream, &[2, 2])?;
    all_kinds::map_shapes(&stream, &x.t(), Some(&mut y), &mut out)?;
    assert_eq!((out.to_vec(&stream)?, y.to_vec(&stream)?), (vec![2, 2, 3, 5], vec![7.0; 15]));
    all_kinds::map_shapes(&stream, &y, None, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [3, 5, 0, 0]);
    Ok(())
}

#[test]
fn an_array_must_have_the_type_of_a_structs_fields() -> Result<()> {
    let (stream, x, mut out) = arrays();
    let error = all_kinds::areas(&stream, &x.cast::<i32>(&stream)?, &mut out).unwrap_err();
    assert!(error.to_string().contains("`Point.x` is `f32`"), "{error}");
    Ok(())
}

#[test]
fn a_chosen_grid_in_a_graph() -> Result<()> {
    let (stream, ..) = arrays();
    let (mut count, config) = (
        Array::zeros(&stream, &[1])?,
        LaunchConfig::new().grid((2usize, 3)).block(5).order(Order::Scattered(u64::MAX)),
    );
    let graph =
        stream.capture(|stream| all_kinds::count_threads_with(stream, config, &mut count))?;
    graph.replay(&stream, 2)?;
    assert_eq!(count.item(&stream)?, 60);
    Ok(())
}

#[test]
fn atomics_of_16_bit_floats() -> Result<()> {
    let (stream, ..) = arrays();
    let (mut half, mut brain) = (Array::zeros(&stream, &[1])?, Array::zeros(&stream, &[1])?);
    let config = LaunchConfig::new().grid(3).block(5);
    all_kinds::count_in_halves_with(&stream, config, &mut half, &mut brain)?;
    assert_eq!(half.item(&stream)?, f16::from_f32(15.0));
    assert_eq!(brain.item(&stream)?, bf16::from_f32(15.0));
    Ok(())
}

#[test]
fn the_signature_states_the_block_and_the_shared_memory() -> Result<()> {
    let (stream, ..) = arrays();
    let mut out = Array::zeros(&stream, &[2])?;
    all_kinds::stated_64(&stream, &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [64, 256]);
    let error = all_kinds::stated_8_with(&stream, LaunchConfig::new().block(64), &mut out);
    assert!(error.unwrap_err().to_string().contains("states (8, 1, 1)"));
    Ok(())
}

#[test]
fn only_sim_checks_for_overflow() -> Result<()> {
    let (stream, ..) = arrays();
    let (mut out, one) = (Array::full(&stream, &[], 9)?, LaunchConfig::new().grid(1).block(1));
    // SAFETY: one thread, and one value.
    let outcome = unsafe { all_kinds::poke_with(&stream, one, u8::MAX, &mut out) };
    match stream.device().kind() {
        DeviceKind::Sim => assert!(matches!(outcome, Err(Error::KernelPanic(_)))),
        _ => assert_eq!(outcome.and_then(|()| out.item(&stream))?, 0),
    }
    Ok(())
}

#[test]
fn a_kernel_that_multiplies_tiles_runs_beside_the_others() -> Result<()> {
    let (stream, ..) = arrays();
    let a = Array::from_slice(&stream, &[1.0, 2.0, 3.0, 4.0].map(f16::from_f32), &[2, 2])?;
    let mut out = Array::zeros(&stream, &[2, 2])?;
    all_kinds::multiply(&stream, &a, &a.t(), &mut out)?;
    assert_eq!(out.to_vec(&stream)?, [5.0, 11.0, 11.0, 25.0]);
    Ok(())
}

#[test]
fn mistakes_are_errors_that_name_their_place() -> Result<()> {
    let (stream, x, mut out) = arrays();
    let message =
        |outcome: Result<()>| outcome.and_then(|()| stream.synchronize()).unwrap_err().to_string();
    assert!(message(all_kinds::copy_f32(&stream, &x, &mut out)).contains("`out`"));
    assert!(
        message(all_kinds::areas(&stream, &x.t(), &mut out))
            .contains("`points` must be contiguous")
    );
    assert!(message(all_kinds::count_threads(&stream, &mut out.cast(&stream)?)).contains("`grid`"));
    Ok(())
}

#[test]
fn a_kernel_has_a_report() -> Result<()> {
    let (stream, ..) = arrays();
    let report = all_kinds::report::areas(stream.device(), LaunchConfig::new())?.to_string();
    assert!(report.starts_with("Kernel areas") && report.contains("x store of 4 B"), "{report}");
    Ok(())
}

#[test]
fn a_raw_pointer_may_be_null() -> Result<()> {
    let (stream, x, mut y) = arrays();
    let mut out = Array::empty(&stream, &[2])?;
    // SAFETY: the kernel has no conditions.
    unsafe { all_kinds::are_null(&stream, &x, &mut Array::null(&stream)?, &mut out) }?;
    assert_eq!(out.to_vec(&stream)?, [false, true]);
    // SAFETY: likewise.
    unsafe { all_kinds::are_null(&stream, &Array::null(&stream)?, &mut y, &mut out) }?;
    assert_eq!(out.to_vec(&stream)?, [true, false]);
    Ok(())
}

#[test]
fn some_tuned_constants_may_be_given() -> Result<()> {
    let (stream, ..) = arrays();
    let mut out = Array::zeros(&stream, &[])?;
    let mut run = |n, negate| {
        all_kinds::constants_given(&stream, LaunchConfig::new(), n, negate, &mut out)?;
        out.item(&stream)
    };
    assert_eq!(run(Some(2), Some(true))?, -2);
    assert_eq!(run(Some(2), None)?.abs(), 2);
    assert!(run(None, Some(true))? < 0);
    assert!(run(Some(3), None).unwrap_err().to_string().contains("`tune` lists"));
    Ok(())
}

use ferrokern::{self as fk, Array, Axes, Element, Result, Stream, bf16, f16};

use crate::{assert_holds, on_every_device, ramp};

#[test]
fn comparisons_give_arrays_of_bool() {
    on_every_device(|stream| {
        let x = Array::from_slice(stream, &[1.0f32, f32::NAN, 3.0], &[3])?;
        let mut mask: Array<bool> = fk::less(stream, &x, 2.0)?;
        assert_eq!(mask.to_vec(stream)?, [true, false, false]);
        fk::isnan_into(stream, &x, &mut mask)?;
        assert_eq!(mask.to_vec(stream)?, [false, true, false]);
        Ok(())
    });
}

#[test]
fn each_elementwise_function_in_each_form() {
    on_every_device(|stream| {
        let values = [0.25, 4.0];
        let x = Array::from_slice(stream, &values, &[2])?;
        let assert_close = |found: &Array<f64>, exact: fn(f64) -> f64| {
            for (found, value) in found.to_vec(stream).unwrap().into_iter().zip(values) {
                assert!((found - exact(value)).abs() <= 4.0 * f64::EPSILON * found.abs());
            }
        };
        macro_rules! check {
            ($($name:ident $into:ident $($assign:ident)? ($($operand:expr),*) $exact:expr;)*) => {$(
                let mut out = fk::$name(stream, $($operand),*)?;
                assert_close(&out, $exact);
                out.assign(stream, f64::NAN)?;
                fk::$into(stream, $($operand,)* &mut out)?;
                assert_close(&out, $exact);
                $(
                    out.assign(stream, &x)?;
                    fk::$assign(stream, &mut out, 3.0)?;
                    assert_close(&out, $exact);
                )?
            )*};
        }
        check! {
            add add_into add_assign (&x, 3.0) |x| x + 3.0;
            subtract subtract_into subtract_assign (&x, 3.0) |x| x - 3.0;
            multiply multiply_into multiply_assign (3.0, &x) |x| 3.0 * x;
            divide divide_into divide_assign (&x, 3.0) |x| x / 3.0;
            maximum maximum_into (&x, 3.0) |x| x.max(3.0);
            minimum minimum_into (&x, 3.0) |x| x.min(3.0);
            negative negative_into (&x) |x| -x;
            abs abs_into (&fk::negative(stream, &x)?) |x| x;
            square square_into (&x) |x| x * x;
            sqrt sqrt_into (&x) f64::sqrt;
            exp exp_into (&x) f64::exp;
            log log_into (&x) f64::ln;
            tanh tanh_into (&x) f64::tanh;
        }
        Ok(())
    });
}

#[test]
fn shapes_broadcast_and_numbers_keep_their_type() {
    on_every_device(|stream| {
        let x = ramp(stream, &[1, 2])?;
        assert_holds(&fk::add(stream, &x, &x.t())?, &[2, 2], &[0, 1, 1, 2]);
        assert_holds(&fk::add(stream, 200u8, 100)?, &[], &[44]);
        Ok(())
    });
}

#[test]
fn every_element_type_has_its_results_types() {
    fn check<T: Element>(stream: &Stream) -> Result<()> {
        let x = Array::from_slice(stream, &[0, 1, 1, 1], &[4])?.cast::<T>(stream)?;
        assert_eq!(fk::sum(stream, &x, ..)?.cast::<f64>(stream)?.item(stream)?, 3.0);
        assert_eq!(fk::mean(stream, &x, 0)?.cast::<f64>(stream)?.item(stream)?, 0.75);
        assert_eq!(fk::min(stream, &x, ..)?.item(stream)?, T::default());
        assert_eq!(fk::multiply(stream, &x, &x)?.to_vec(stream)?, x.to_vec(stream)?);
        Ok(())
    }
    let checks = [
        check::<bool>,
        check::<i8>,
        check::<i16>,
        check::<i32>,
        check::<i64>,
        check::<u8>,
        check::<u16>,
        check::<u32>,
        check::<u64>,
        check::<f16>,
        check::<bf16>,
        check::<f32>,
        check::<f64>,
    ];
    on_every_device(|stream| checks.iter().try_for_each(|check| check(stream)));
}

#[test]
fn reductions_along_axes() {
    on_every_device(|stream| {
        let x = Array::from_slice(stream, &[5, 1, 2, 8, 0, 9, 7, 3], &[2, 2, 2])?;
        assert_holds(&fk::max(stream, &x, Axes::kept([0, -1]))?, &[1, 2, 1], &[9, 8]);
        assert_holds(&fk::min(stream, &x, &[x.shape().len() - 1, 0][..])?, &[2], &[0, 2]);
        assert_holds(&fk::argmin(stream, &x, ..)?, &[], &[4]);
        assert_holds(&fk::argmax(stream, &x, [2, 0])?, &[2], &[3, 1]);
        assert_holds(&fk::argmin(stream, &x.t(), [0, 2])?, &[2], &[1, 0]);
        let mut out = Array::<i64>::zeros(stream, &[2, 2])?;
        fk::sum_into(stream, &x, 1, &mut out.view_mut().permute(&[1, 0])?)?;
        assert_holds(&out, &[2, 2], &[7, 7, 9, 12]);
        Ok(())
    });
}

#[test]
fn generic_code_needs_only_one_bound() {
    fn centred<T: fk::Float>(stream: &Stream, x: &Array<T>) -> Result<Array<T>> {
        fk::subtract(stream, x, &fk::mean(stream, x, ..)?)
    }
    on_every_device(|stream| {
        assert_holds(&centred(stream, &ramp(stream, &[2])?.cast(stream)?)?, &[2], &[-0.5, 0.5]);
        Ok(())
    });
}

#[test]
fn products() {
    on_every_device(|stream| {
        let x = ramp(stream, &[2, 3])?.cast::<f32>(stream)?;
        assert_holds(&fk::matmul(stream, &x, &x.t())?, &[2, 2], &[5.0, 14.0, 14.0, 50.0]);
        let (row, mut out) = (x.view().select(0, 1)?, Array::zeros(stream, &[2])?);
        fk::matmul_ieee_into(stream, &x, &row, &mut out)?;
        assert_holds(&out, &[2], &[14.0, 50.0]);
        Ok(())
    });
}

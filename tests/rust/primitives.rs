use ferrokern::{self as fk, Array, Complex, Direction, Error, Random, Side};

use crate::{assert_holds, on_every_device, ramp};

#[test]
fn sorting_and_searching() {
    on_every_device(|stream| {
        let x = Array::from_slice(stream, &[2i16, -1, 2, 0], &[4])?;
        let sorted = fk::sort(stream, &x, 0, Direction::Ascending)?;
        assert_holds(&sorted, &[4], &[-1, 0, 2, 2]);
        assert_holds(&fk::argsort(stream, &x, -1, Direction::Descending)?, &[4], &[0, 2, 3, 1]);
        assert_holds(&fk::search_sorted(stream, &sorted, &x, Side::Right)?, &[4], &[4, 1, 4, 2]);
        assert_holds(&fk::bincount(stream, &x, 3)?, &[3], &[1, 0, 2]);
        Ok(())
    });
}

#[test]
fn scans_masks_and_statistics() {
    on_every_device(|stream| {
        let x = ramp(stream, &[2, 3])?;
        assert_holds(&fk::cumulative_sum(stream, &x, 0)?, &[2, 3], &[0, 1, 2, 3, 5, 7]);
        assert_holds(&fk::cumulative_prod(stream, &x, 1)?, &[2, 3], &[0, 0, 0, 3, 12, 60]);
        assert_holds(&fk::prod(stream, &x, 0)?, &[3], &[0, 4, 10]);
        assert_holds(&fk::variance(stream, &x, 0)?, &[3], &[2.25; 3]);
        let is_odd = fk::equal(stream, &fk::remainder(stream, &x, 2)?, 1)?;
        assert_holds(&fk::compress(stream, &x, &is_odd)?, &[3], &[1, 3, 5]);
        assert_holds(&fk::nonzero(stream, &is_odd.t())?, &[3], &[1, 2, 5]);
        assert_holds(&fk::select(stream, &is_odd, -1, &x)?, &[2, 3], &[0, -1, 2, -1, 4, -1]);
        Ok(())
    });
}

#[test]
fn indices_move_whole_items_and_are_checked() {
    on_every_device(|stream| {
        let mut x = Array::from_slice(stream, &[[1u8, 2, 3], [4, 5, 6], [7, 8, 9]], &[3])?;
        let indices = Array::from_slice(stream, &[-1i8, 0], &[2])?;
        assert_holds(&fk::take(stream, &x, &indices, -1)?, &[2], &[[7, 8, 9], [1, 2, 3]]);
        fk::put(stream, &mut x, &indices, 0, [0; 3])?;
        assert_holds(&x, &[3], &[[0; 3], [4, 5, 6], [0; 3]]);
        let too_far = fk::take(stream, &x, &fk::arange(stream, 4)?, 0);
        let error = too_far.and_then(|taken| taken.to_vec(stream)).unwrap_err();
        assert!(matches!(&error, Error::Index(text) if text.contains("index 3 is out of bounds")));
        Ok(())
    });
}

#[test]
fn complex_numbers() {
    on_every_device(|stream| {
        let values = [Complex::new(3.0f32, 4.0), Complex::new(0.0, -2.0)];
        let z = Array::from_slice(stream, &values, &[2])?;
        assert_holds(&fk::abs(stream, &z)?, &[2], &[5.0, 2.0]);
        assert_holds(
            &fk::multiply(stream, &z, Complex::I)?,
            &[2],
            &values.map(|it| it * Complex::I),
        );
        assert_holds(&fk::sum(stream, &z, ..)?, &[], &[Complex::new(3.0, 2.0)]);
        assert_holds(
            &fk::matmul(stream, &fk::conj(stream, &z)?, &z)?,
            &[],
            &[Complex::new(29.0, 0.0)],
        );
        Ok(())
    });
}

#[test]
fn a_seed_gives_one_sequence_of_arrays() {
    on_every_device(|stream| {
        let (mut random, mut again) = (Random::new(3), Random::new(3));
        let first = random.uniform::<f64>(stream, &[5])?.to_vec(stream)?;
        assert_holds(&again.uniform(stream, &[1, 5])?, &[1, 5], &first);
        assert_ne!(random.uniform::<f64>(stream, &[5])?.to_vec(stream)?, first);
        let spread = fk::variance(stream, &random.normal::<f32>(stream, &[4000])?, ..)?;
        assert!((spread.item(stream)? - 1.0).abs() < 0.1);
        Ok(())
    });
}

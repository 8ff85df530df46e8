use ferrokern::{self as fk, Array, Error};

use crate::{assert_holds, on_every_device, ramp};

#[test]
fn a_result_holds_zeros_until_the_first_replay() {
    on_every_device(|stream| {
        let (x, mut result) = (ramp(stream, &[3])?, None);
        let graph = stream.capture(|stream| {
            result = Some(fk::add(stream, &x.copy(stream)?, 10)?);
            Ok(())
        })?;
        let result = result.unwrap();
        assert_holds(&result, &[3], &[0, 0, 0]);
        drop(x);
        graph.replay(stream, 1)?;
        assert_holds(&result, &[3], &[10, 11, 12]);
        Ok(())
    });
}

#[test]
fn copies_from_and_to_the_host_are_refused() {
    on_every_device(|stream| {
        let x = ramp(stream, &[3])?;
        let up = stream.capture(|stream| ramp(stream, &[3]).map(drop));
        let down = stream.capture(|stream| x.to_vec(stream).map(drop));
        assert!(matches!([up, down], [Err(Error::Invalid(_)), Err(Error::Invalid(_))]));
        Ok(())
    });
}

#[test]
fn no_thread_sees_half_of_a_replay() {
    on_every_device(|stream| {
        let mut x = Array::<i32>::zeros(stream, &[4096])?;
        let graph = stream.capture(|stream| {
            fk::add_assign(stream, &mut x, 1)?;
            fk::subtract_assign(stream, &mut x, 1)
        })?;
        std::thread::scope(|scope| {
            let replays = scope.spawn(|| (0..200).try_for_each(|_| graph.replay(stream, 1)));
            while !replays.is_finished() {
                assert_eq!(fk::max(stream, &x, ..)?.item(stream)?, 0);
            }
            replays.join().unwrap()
        })
    });
}

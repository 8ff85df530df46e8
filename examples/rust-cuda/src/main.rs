//! Loads the PTX and launches it with cust alone.

use cust::prelude::*;

static PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

const LEN: u32 = 100_000;
const THREADS: u32 = 256;

fn main() -> cust::error::CudaResult<()> {
    let _context = cust::quick_init()?;
    let module = Module::from_ptx(PTX, &[])?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;

    let ramp = |step: f32| (0..LEN).map(|i| i as f32 * step).collect::<Vec<_>>();
    let (left, right) = (ramp(1.0).as_slice().as_dbuf()?, ramp(2.0).as_slice().as_dbuf()?);
    let total = ramp(f32::NAN).as_slice().as_dbuf()?;
    // SAFETY: a slice is an address and a length, and `total` is as long as `left`.
    unsafe {
        launch!(module.add<<<LEN.div_ceil(THREADS), THREADS, 0, stream>>>(
            left.as_device_ptr(),
            left.len(),
            right.as_device_ptr(),
            right.len(),
            total.as_device_ptr()
        ))?;
    }
    stream.synchronize()?;

    assert!(total.as_host_vec()? == ramp(3.0), "a sum is wrong");
    println!("all {LEN} sums are right");
    Ok(())
}

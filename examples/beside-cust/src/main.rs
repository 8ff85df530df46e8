//! Shares a stream and two buffers between ferrokern and plain cust. Neither library copies the other's
//! memory to use it.

use std::sync::Arc;

use cust::memory::{AsyncCopyDestination, DeviceBuffer, DevicePointer, DeviceSlice};
use cust::stream::StreamFlags;
use ferrokern::{Array, Device, DeviceKind, Stream};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::new(DeviceKind::Cuda(0))?;
    // This makes the first GPU's primary context current, which is the one that ferrokern uses.
    let _context = cust::quick_init()?;

    let cust_stream = Arc::new(cust::stream::Stream::new(StreamFlags::NON_BLOCKING, None)?);
    // SAFETY: the stream is in the primary context, and the `Arc` keeps it alive.
    let stream =
        unsafe { Stream::borrowed(device, cust_stream.as_inner() as usize, cust_stream.clone()) };

    // ferrokern takes over a buffer from cust.
    let buffer = DeviceBuffer::from_slice(&[1.0f32, 2.0, 3.0, 4.0])?;
    // cust has queued that upload on the default stream, which our stream does not wait for.
    stream.wait_for(&device.default_stream())?;
    let (address, len) = (buffer.as_device_ptr().as_raw(), buffer.len());
    // SAFETY: the buffer has `len` floats, and only the array can reach it from now on.
    let x = unsafe { Array::<f32>::borrowed(&stream, address, &[len], buffer) }?;
    println!("ferrokern reads {:?} in cust's buffer", x.to_vec(&stream)?);

    // cust reads an array of ferrokern's. The sum runs on another stream, and needs no wait.
    let other = Stream::new(device)?;
    let mut y = Array::from_slice(&other, &[10.0, 20.0, 30.0, 40.0], &[len])?;
    ferrokern::add_assign(&other, &mut y, &x)?;
    let mut sums = vec![0.0; len];
    let pointer = y.device_ptr(&stream)?;
    // SAFETY: `y` is `len` contiguous floats. The copy is queued on the pointer's stream while the
    // pointer lives, and nothing uses `sums` before the wait.
    unsafe {
        let slice =
            DeviceSlice::<f32>::from_raw_parts(DevicePointer::from_raw(pointer.address()), len);
        slice.async_copy_to(&mut sums, &cust_stream)?;
    }
    drop(pointer);
    stream.synchronize()?;
    println!("cust reads {sums:?} in ferrokern's array");
    Ok(())
}

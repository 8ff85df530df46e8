//! The typed interface, on every device that this machine has.

mod arrays;
mod errors;
mod graphs;
mod items;
mod operations;
mod primitives;

use std::fmt::Debug;

use ferrokern::{Access, Array, Device, DeviceKind, Item, Result, Stream};

fn on_every_device(test: impl Fn(&Stream) -> Result<()>) {
    // This fails, rather than leaving the GPU out, under `FERROKERN_DEVICE=cuda`.
    Device::preferred().unwrap();
    for kind in DeviceKind::available().unwrap() {
        println!("on {kind}");
        test(&Stream::new(Device::new(kind).unwrap()).unwrap()).unwrap();
    }
}

/// 0, 1, 2 and so on.
fn ramp(stream: &Stream, shape: &[usize]) -> Result<Array<i32>> {
    let values: Vec<_> = (0..).take(shape.iter().product()).collect();
    Array::from_slice(stream, &values, shape)
}

#[track_caller]
fn assert_holds<T: Item + Debug + PartialEq>(
    array: &Array<T, impl Access>,
    shape: &[usize],
    values: &[T],
) {
    let found = array.to_vec(&array.device().default_stream()).unwrap();
    assert_eq!((array.shape(), &found[..]), (shape, values));
}

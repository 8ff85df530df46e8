//! Work beside another library. .ci/check_dependents.py runs these one at a time on a mock of NVIDIA's
//! driver, which counts the calls by which one stream waits for another.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use ferrokern::{Array, Device, DeviceKind, Result, Stream};

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// It panics if the driver is not the mock.
fn wait_count() -> u64 {
    const RTLD_LAZY: c_int = 1;
    // SAFETY: both names are C strings.
    let count = unsafe { dlsym(dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY), c"waits".as_ptr()) };
    assert!(!count.is_null(), "the driver is not the mock");
    // SAFETY: the mock's `waits` is a 64-bit number, which only this thread changes.
    unsafe { count.cast::<u64>().read() }
}

fn waits_in<T>(work: impl FnOnce() -> Result<T>) -> u64 {
    let before = wait_count();
    work().unwrap();
    wait_count() - before
}

fn streams() -> Result<(Stream, Stream)> {
    let device = Device::new(DeviceKind::Cuda(0))?;
    Ok((Stream::new(device)?, Stream::new(device)?))
}

#[test]
#[ignore = "it needs the mock driver"]
fn a_device_pointer_waits_only_for_work_that_conflicts() -> Result<()> {
    let (ours, theirs) = streams()?;
    let mut x = Array::<f32>::zeros(&ours, &[4])?;
    assert_eq!(waits_in(|| x.device_ptr(&ours)), 0);
    assert_eq!(waits_in(|| x.device_ptr(&theirs)), 1);
    ours.device().synchronize()?;
    ferrokern::negative(&ours, &x)?;
    assert_eq!(waits_in(|| x.device_ptr(&theirs)), 0);
    assert_eq!(waits_in(|| x.device_ptr_mut(&theirs)), 1);
    Ok(())
}

#[test]
#[ignore = "it needs the mock driver"]
fn later_work_waits_for_all_that_was_queued_before_the_drop() -> Result<()> {
    let (ours, theirs) = streams()?;
    let mut x = Array::<f32>::zeros(&ours, &[4])?;
    let pointer = x.device_ptr_mut(&theirs)?;
    // The other library may queue its work after this.
    ours.device().synchronize()?;
    drop(pointer);
    assert_eq!(waits_in(|| x.device_ptr(&ours)), 1);
    Ok(())
}

#[test]
#[ignore = "it needs the mock driver"]
fn foreign_memory_is_ordered_with_its_stream_and_kept_for_queued_work() -> Result<()> {
    let (ours, theirs) = streams()?;
    // The mock's device memory is host memory.
    let memory = Arc::new([1.0f32; 4]);
    // SAFETY: the `Arc` keeps four floats alive, which are only read.
    let x =
        unsafe { Array::<f32>::borrowed(&theirs, memory.as_ptr() as u64, &[4], memory.clone()) }?;
    let mut out = Array::empty(&ours, &[4])?;
    ours.device().synchronize()?;
    assert_eq!(waits_in(|| ferrokern::negative_into(&ours, &x, &mut out)), 2);
    drop(x);
    assert_eq!(Arc::strong_count(&memory), 2);
    ours.device().synchronize()?;
    assert_eq!(Arc::strong_count(&memory), 1);
    Ok(())
}

#[test]
#[ignore = "it needs the mock driver"]
fn cust_reaches_a_function_of_the_driver_that_ferrokern_does_not_use() {
    wait_count();
    let handle = |number| std::ptr::without_provenance_mut::<u8>(number);
    // Only the first call has to look the function up.
    for _ in 0..2 {
        let (function, stream, parameters) =
            (handle(1).cast(), handle(9).cast(), handle(10).cast());
        // SAFETY: `wait_count` has checked that this is the mock, which only looks at the numbers.
        let status = unsafe {
            cust::sys::cuLaunchCooperativeKernel(function, 2, 3, 4, 5, 6, 7, 8, stream, parameters)
        };
        assert_eq!(status, cust::sys::CUresult::CUDA_SUCCESS);
    }
}

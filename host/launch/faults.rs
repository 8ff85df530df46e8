//! Finds out, after a wait, whether a user's kernel has panicked on the GPU.

use std::sync::atomic::{AtomicBool, Ordering};

use ferrokern_abi::FaultRecord;
use ferrokern_sim::Location;

use super::UserKernel;
use crate::driver::RawStream;
use crate::fork::ForkSafeMutex;
use crate::stream::Mark;
use crate::{Device, Error, Panic, Result, Stream};

/// A kernel that was launched since its fault record was last known to be clear.
#[derive(Clone)]
struct Watched {
    kernel: UserKernel,
    /// Its last launch.
    mark: Mark,
    /// Whether an earlier one may still be running on another stream.
    elsewhere: bool,
    /// Whether it is in another library's CUDA graph, which may run it again at any time.
    captured: bool,
}

impl Watched {
    fn is_over(&self) -> bool {
        !self.captured
            && if self.elsewhere { self.mark.is_passed_by_all() } else { self.mark.is_passed() }
    }
}

/// The user kernels of one GPU that may have panicked. Built-in ones cannot.
#[derive(Default)]
pub struct Watch {
    any: AtomicBool,
    watched: ForkSafeMutex<Vec<Watched>>,
}

impl Watch {
    pub fn note(&self, kernel: UserKernel, stream: &Stream) {
        let (mark, captured) = (stream.mark(), stream.is_captured());
        let mut new = Watched { kernel, mark, elsewhere: false, captured };
        // The old mark is dropped outside the lock: it may be the last hold on a stream.
        let _old = self.watched.with(|watched| {
            let old = watched
                .iter()
                .position(|old| old.kernel == kernel)
                .map(|at| watched.swap_remove(at));
            new.elsewhere = old
                .as_ref()
                .is_some_and(|old| !old.is_over() && (old.elsewhere || old.mark.stream != *stream));
            new.captured |= old.as_ref().is_some_and(|old| old.captured);
            watched.push(new);
            self.any.store(true, Ordering::Release);
            old
        });
    }

    /// Completes the `outcome` of a wait, after which `stream` is idle.
    pub fn check(&self, stream: &Stream, outcome: Result<()>) -> Result<()> {
        let Some(raw) = stream.raw().filter(|_| self.any.load(Ordering::Acquire)) else {
            return outcome;
        };
        let watched = self.watched.with(|watched| watched.clone());
        if let Err(Error::Cuda { code, message }) = outcome {
            let message = format!(
                "{message}. The kernels that were launched last: `{}`",
                names(&watched, |_| true).join("`, `")
            );
            return Err(Error::Cuda { code, message });
        }
        // Only launches that were over before their records are read can be forgotten afterwards.
        let over: Vec<_> = watched.iter().filter(|each| each.is_over()).collect();
        if watched.iter().any(|each| each.kernel.program.prints) {
            // SAFETY: flushes C's output streams, to which the driver has printed.
            unsafe { libc::fflush(std::ptr::null_mut()) };
        }
        for (i, Watched { kernel, .. }) in watched.iter().enumerate() {
            let is_same = |other: &Watched| std::ptr::eq(other.kernel.program, kernel.program);
            if !watched[..i].iter().any(is_same)
                && let Some(record) = kernel.program.on_gpu(stream.device())?.fault_record
                && let Some(panic) = take_panic(stream.device(), raw, record)?
            {
                return Err(Error::KernelPanic(Box::new(Panic {
                    kernels: names(&watched, is_same),
                    ..panic
                })));
            }
        }
        self.watched.with(|now| {
            now.retain(|each| {
                !over.iter().any(|done| done.kernel == each.kernel && done.mark.is_same(&each.mark))
            });
            self.any.store(!now.is_empty(), Ordering::Release);
        });
        outcome
    }
}

fn names(watched: &[Watched], is_wanted: impl Fn(&Watched) -> bool) -> Vec<String> {
    let mut names: Vec<_> = watched
        .iter()
        .filter(|each| is_wanted(each))
        .map(|each| each.kernel.signature().name.clone())
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Reads the fault record at `address`, and clears it if a thread has claimed it.
fn take_panic(device: Device, stream: RawStream, address: usize) -> Result<Option<Panic>> {
    /// No path is longer. A wild kernel may have written anything here.
    const LONGEST_PATH: u32 = 4096;
    let read = |from: usize, to: *mut u8, bytes: usize| {
        // SAFETY: both callers pass room for `bytes`, and the driver checks the GPU's side.
        unsafe { stream.download(from, to, bytes) }.and_then(|()| stream.synchronize())
    };
    let read_record = || {
        let mut record = FaultRecord::default();
        read(address, (&raw mut record).cast(), size_of::<FaultRecord>()).map(|()| record)
    };
    if read_record()?.claimed == 0 {
        return Ok(None);
    }
    // On another stream the kernel may still be filling the record in, or panic again.
    device.wait()?;
    let FaultRecord { claimed, line, column, file_len, file, block, thread } = read_record()?;
    let clear = FaultRecord::default();
    // SAFETY: the module's own record, and the wait keeps `clear` alive for long enough.
    unsafe { stream.upload((&raw const clear).cast(), address, size_of::<FaultRecord>()) }?;
    stream.synchronize()?;
    let mut name = vec![0; file_len.min(LONGEST_PATH) as usize];
    let place = read(file as usize, name.as_mut_ptr(), name.len()).ok();
    let place =
        place.map(|()| Location { file: String::from_utf8_lossy(&name).into(), line, column });
    Ok((claimed != 0).then_some(Panic { kernels: Vec::new(), place, block, thread, message: None }))
}

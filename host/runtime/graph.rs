//! Work that is recorded once, and replayed cheaply.
//!
//! A recording stream queues nothing. It keeps each launch with a copy of its parameters, and the
//! arrays that the launch uses. The driver therefore never sees a capture in progress, so allocating,
//! loading kernels and waiting all work as usual. On a GPU the launches then become one CUDA graph.

use std::collections::HashMap;
use std::sync::Mutex;

use ferrokern_abi::Ticket;

use super::array::DynArray;
use super::memory::Access;
use super::ordering::ordered;
use super::panics::{PanicTracker, Reservation, TrackedKernel};
use super::stream::Stream;
use crate::base::fork::lock;
use crate::base::{DType, Device, Error, Layout, Result};
use crate::driver::{Node, RawGraph};

/// A kernel launch that owns its parameters, so that it can be repeated later. The layer that
/// launches kernels implements it.
pub(crate) trait RecordedLaunch: Send + Sync {
    /// The kernel, if its launches on the GPU `device` are tracked, and so need a ticket.
    fn tracked_kernel(&self, device: Device) -> Result<Option<TrackedKernel>>;

    /// Calls `add` with each node that the launch needs in a CUDA graph.
    fn add_nodes(
        &self,
        device: Device,
        ticket: Option<Ticket>,
        add: &mut dyn FnMut(Node<'_>) -> Result<()>,
    ) -> Result<()>;

    /// Runs the launch on `cpu` or `sim`.
    ///
    /// # Safety
    /// The arrays that the parameters point into must still be alive.
    unsafe fn run_on_cpu(&self, device: Device) -> Result<()>;
}

pub(crate) enum Step {
    Launch(Box<dyn RecordedLaunch>),
    /// Host code of the `cpu` device.
    Call(Box<dyn Fn() -> Result<()> + Send + Sync>),
}

/// What has been recorded so far.
#[derive(Default)]
struct RecordedWork {
    steps: Vec<Step>,
    /// One array for each storage that the steps use, keyed by the storage's address.
    uses: HashMap<usize, (DynArray, Access)>,
    /// The bytes of each temporary array.
    temporaries: Vec<DynArray>,
}

fn key(array: &DynArray) -> usize {
    std::ptr::from_ref(array.storage()).addr()
}

impl RecordedWork {
    /// The smallest temporary with at least so many `bytes` that only the recording still has.
    fn idle_temporary(&self, bytes: usize) -> Option<DynArray> {
        let is_idle =
            |it: &DynArray| it.views() == 1 + usize::from(self.uses.contains_key(&key(it)));
        let fitting = self.temporaries.iter().filter(|it| it.shape()[0] >= bytes && is_idle(it));
        fitting.min_by_key(|it| it.shape()[0]).cloned()
    }

    fn add(&mut self, step: Step, reads: &[&DynArray], writes: &[&DynArray]) {
        self.steps.push(step);
        for (arrays, access) in [(reads, Access::Read), (writes, Access::Write)] {
            for &array in arrays {
                let (_, known) =
                    self.uses.entry(key(array)).or_insert_with(|| (array.clone(), access));
                if access == Access::Write {
                    *known = access;
                }
            }
        }
    }
}

impl DynArray {
    /// A new row-major array that one operation writes and reads, and that no caller sees. A graph's steps run
    /// in order, so later operations can have the same memory, which is then likely in the L2 cache too.
    pub(crate) fn temporary(stream: &Stream, shape: &[usize], dtype: DType) -> Result<Self> {
        let layout = Layout::contiguous(shape, dtype.size())?;
        let len = layout.span().len();
        let bytes = match stream.with_work(|work| work.idle_temporary(len)) {
            None => return Self::with_layout(stream, layout, dtype),
            Some(Some(idle)) => idle,
            Some(None) => {
                let new = Self::empty(stream, &[len], DType::U8)?;
                stream.with_work(|work| work.temporaries.push(new.clone()));
                new
            }
        };
        // SAFETY: the layout spans `len` bytes from the start, and the array has at least that many.
        Ok(unsafe { bytes.retyped(dtype, layout) })
    }
}

const RECORDER_TYPE: &str = "only `Recording::new` gives a stream a recorder";

impl Stream {
    fn with_work<R>(&self, action: impl FnOnce(&mut RecordedWork) -> R) -> Option<R> {
        self.with_recorder(|recorder| action(recorder.downcast_mut().expect(RECORDER_TYPE)))
    }

    /// Records a step and returns true, if the stream is recording. Otherwise the caller must do the
    /// work now.
    pub(crate) fn record_step(
        &self,
        step: impl FnOnce() -> Step,
        reads: &[&DynArray],
        writes: &[&DynArray],
    ) -> bool {
        self.with_work(|work| work.add(step(), reads, writes)).is_some()
    }
}

/// A [`Graph`] that is being recorded. [`Stream::capture`] is the simpler way to record one.
pub struct Recording(Stream);

impl Recording {
    /// Starts to record for the device of `stream`.
    pub fn new(stream: &Stream) -> Self {
        Self(stream.recording_into(Box::new(RecordedWork::default())))
    }

    /// Work that is given this stream is recorded, and does not run. Once the recording has ended,
    /// it behaves like the stream that it was made from.
    pub fn stream(&self) -> &Stream {
        &self.0
    }

    /// Ends the recording.
    pub fn finish(self) -> Result<Graph> {
        let device = self.0.device();
        let recorder = self.0.take_recorder();
        let work: RecordedWork =
            recorder.map(|work| *work.downcast().expect(RECORDER_TYPE)).unwrap_or_default();
        let Some(gpu) = device.gpu() else {
            return Ok(Graph { device, work, channel: None, on_gpu: None });
        };
        let launches = work.steps.iter().filter_map(|step| match step {
            Step::Launch(launch) => Some(launch),
            Step::Call(_) => None,
        });
        let tracked = launches.clone().map(|launch| launch.tracked_kernel(device));
        let tracked = tracked.collect::<Result<Vec<_>>>()?;
        let kernels: Vec<_> = tracked.iter().copied().flatten().collect();
        let reserve = || PanicTracker::of(device).reserve_for_graph(&self.0, &kernels);
        let channel = (!kernels.is_empty()).then(reserve).transpose()?;
        let mut tickets = channel.iter().flat_map(|channel| (0..).map(|n| channel.ticket(n)));
        let on_gpu = RawGraph::new(gpu, |add| {
            launches.zip(&tracked).try_for_each(|(launch, tracked)| {
                let ticket = tracked.and_then(|_| tickets.next());
                launch.add_nodes(device, ticket, add)
            })
        })?;
        Ok(Graph { device, work, channel, on_gpu: Some(Mutex::new(on_gpu)) })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.take_recorder();
    }
}

/// Recorded work on one device. It keeps all of its arrays alive, temporary ones too.
pub struct Graph {
    device: Device,
    work: RecordedWork,
    /// Where its kernels report a panic. Only a GPU's graph with users' kernels in it has one.
    channel: Option<Reservation>,
    /// It is locked because the driver does not let two threads launch one graph at once.
    on_gpu: Option<Mutex<RawGraph>>,
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Graph({} steps on {})", self.work.steps.len(), self.device)
    }
}

impl Graph {
    /// The device that it runs on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Whether nothing was recorded.
    pub fn is_empty(&self) -> bool {
        self.work.steps.is_empty()
    }

    /// One array for each allocation that the graph uses, and whether the graph writes to it.
    #[doc(hidden)]
    pub fn arrays(&self) -> impl Iterator<Item = (&DynArray, bool)> {
        self.work.uses.values().map(|(array, access)| (array, *access == Access::Write))
    }

    /// Like [`replay`](Self::replay), for a caller that itself keeps other threads from using the
    /// arrays meanwhile.
    #[doc(hidden)]
    pub fn replay_unguarded(&self, stream: &Stream, times: u64) -> Result<()> {
        if stream.device() != self.device {
            let (found, expected) = (self.device, stream.device());
            return Err(Error::DeviceMismatch { name: "graph", found, expected });
        }
        if stream.is_recording() {
            return Err(Error::Invalid(
                "a graph cannot be replayed while another is recorded".into(),
            ));
        }
        let Some((graph, raw)) = self.on_gpu.as_ref().zip(stream.raw()) else {
            return (0..times).try_for_each(|_| self.run_on_cpu());
        };
        let uses = self.work.uses.values().map(|(array, access)| (array.storage(), *access));
        let writes = uses.clone().filter(|(_, access)| *access == Access::Write);
        // SAFETY: each launch was checked when it was recorded, and `ordered` keeps its memory from
        // being reused until it has run.
        let submit = || (0..times).try_for_each(|_| unsafe { lock(graph).launch(raw) });
        ordered(stream, uses, || match &self.channel {
            Some(channel) => channel.replay(stream, writes.map(|(storage, _)| storage), submit),
            None => submit(),
        })
    }

    fn run_on_cpu(&self) -> Result<()> {
        self.work.steps.iter().try_for_each(|step| match step {
            // SAFETY: `work.uses` keeps alive every array that the launch was recorded with.
            Step::Launch(launch) => unsafe { launch.run_on_cpu(self.device) },
            Step::Call(call) => call(),
        })
    }
}

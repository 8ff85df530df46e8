//! Work that is recorded once, and replayed cheaply.
//!
//! A recording stream queues nothing. It keeps each launch with a copy of its parameters, and the
//! arrays that it uses. So the driver never sees a capture in progress, and allocating, loading
//! kernels and waiting all work as ever. On a GPU the launches then become one CUDA graph.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::base::fork::lock;
use crate::base::{Device, Error, Result};
use crate::driver::RawGraph;
use crate::kernel::launch::{Code, StoredLaunch};
use crate::runtime::array::DynArray;
use crate::runtime::memory::{self, Access};
use crate::runtime::panics::Reservation;
use crate::runtime::stream::Stream;

pub(crate) enum Step {
    Launch(StoredLaunch),
    /// Host code of the `cpu` device.
    Call(Box<dyn Fn() -> Result<()> + Send + Sync>),
}

/// What has been recorded so far.
#[derive(Default)]
pub(crate) struct Tape {
    steps: Vec<Step>,
    /// One array for each storage, by that's address.
    uses: HashMap<usize, (DynArray, Access)>,
}

impl Tape {
    pub fn add(&mut self, step: Step, reads: &[&DynArray], writes: &[&DynArray]) {
        self.steps.push(step);
        for (arrays, access) in [(reads, Access::Read), (writes, Access::Write)] {
            for &array in arrays {
                let key = std::ptr::from_ref(array.storage()).addr();
                let (_, known) = self.uses.entry(key).or_insert_with(|| (array.clone(), access));
                if access == Access::Write {
                    *known = access;
                }
            }
        }
    }
}

/// A [`Graph`] in the making. [`Stream::capture`] is the simpler way to get one.
pub struct Recording(Stream);

impl Recording {
    /// Starts to record for the device of `stream`.
    pub fn new(stream: &Stream) -> Self {
        Self(stream.recording_twin())
    }

    /// Work that is given this stream is recorded, and does not run. Once the recording is over, it
    /// is the stream that it was made from.
    pub fn stream(&self) -> &Stream {
        &self.0
    }

    /// Ends the recording.
    pub fn finish(self) -> Result<Graph> {
        let (device, tape) = (self.0.device(), self.0.take_tape().unwrap_or_default());
        let Some(gpu) = device.state().gpu else {
            return Ok(Graph { device, tape, channel: None, on_gpu: None });
        };
        let launches = tape.steps.iter().filter_map(|step| match step {
            Step::Launch(stored) => Some(stored),
            Step::Call(_) => None,
        });
        let user_kernel = |stored: &StoredLaunch| match stored.launch.kernel {
            Code::User(kernel) => Some(kernel),
            Code::Builtin(_) => None,
        };
        let kernels: Vec<_> = launches.clone().filter_map(user_kernel).collect();
        let reserve = || device.state().panics.reserve_for_graph(&self.0, &kernels);
        let channel = (!kernels.is_empty()).then(reserve).transpose()?;
        let mut tickets = channel.iter().flat_map(|channel| (0..).map(|n| channel.ticket(n)));
        let on_gpu = RawGraph::new(gpu, |add| {
            launches.into_iter().try_for_each(|stored| {
                let ticket = user_kernel(stored).and_then(|_| tickets.next());
                stored.add_nodes(device, ticket, &mut *add)
            })
        })?;
        Ok(Graph { device, tape, channel, on_gpu: Some(Mutex::new(on_gpu)) })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.take_tape();
    }
}

/// Recorded work on one device. It keeps all of its arrays alive, temporary ones too.
pub struct Graph {
    device: Device,
    tape: Tape,
    /// Where its users' kernels report a panic, if it has any and is for a GPU.
    channel: Option<Reservation>,
    /// The driver does not let two threads use one at once.
    on_gpu: Option<Mutex<RawGraph>>,
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Graph({} steps on {})", self.tape.steps.len(), self.device)
    }
}

impl Graph {
    /// The device that it runs on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Whether nothing was recorded.
    pub fn is_empty(&self) -> bool {
        self.tape.steps.is_empty()
    }

    /// One array for each piece of memory that it uses, and whether it writes that.
    #[doc(hidden)]
    pub fn arrays(&self) -> impl Iterator<Item = (&DynArray, bool)> {
        self.tape.uses.values().map(|(array, access)| (array, *access == Access::Write))
    }

    /// [`replay`](Self::replay), for a caller that keeps other threads off the arrays itself.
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
        let uses = self.tape.uses.values().map(|(array, access)| (array.storage(), *access));
        let writes = uses.clone().filter(|(_, access)| *access == Access::Write);
        // SAFETY: each launch was checked when it was recorded, and `ordered` keeps its memory from
        // reuse until it has run.
        let submit = || (0..times).try_for_each(|_| unsafe { lock(graph).launch(raw) });
        memory::ordered(stream, uses, || match &self.channel {
            Some(channel) => channel.replay(stream, writes.map(|(storage, _)| storage), submit),
            None => submit(),
        })
    }

    fn run_on_cpu(&self) -> Result<()> {
        self.tape.steps.iter().try_for_each(|step| match step {
            // SAFETY: it was checked when it was recorded, and the tape has its arrays.
            Step::Launch(stored) => unsafe { stored.run_on_cpu(self.device) },
            Step::Call(call) => call(),
        })
    }
}

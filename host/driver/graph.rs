//! CUDA graphs.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use ferrokern_abi::Dim3;

use super::loader::{self, Handle};
use super::{Gpu, Node, RawStream, check};
use crate::base::Result;

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    parameters: *const *const u8,
    extra: Handle,
}

/// Launches that follow one another, ready to be queued as one.
pub struct RawGraph {
    gpu: &'static Gpu,
    handle: usize,
}

/// A graph that is being put together.
struct Draft(Handle);

impl Drop for Draft {
    fn drop(&mut self) {
        // SAFETY: it is ours, and what was instantiated from it does not need it.
        unsafe { loader::cuGraphDestroy(self.0) };
    }
}

impl RawGraph {
    /// `build` gives each launch to the function that it is passed. The driver copies a launch's
    /// parameters at once, and they must be what its kernel takes.
    pub fn new(
        gpu: &'static Gpu,
        build: impl FnOnce(&mut dyn FnMut(Node<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let (_entered, mut handle) = (gpu.enter()?, null_mut());
        // SAFETY: writes one handle.
        check("creating a graph", unsafe { loader::cuGraphCreate(&mut handle, 0) })?;
        let (draft, mut last) = (Draft(handle), None);
        build(&mut |Node { function, grid, block, shared_bytes, parameters }| {
            let [grid, block] = [grid, block].map(|Dim3 { x, y, z }| [x, y, z]);
            let (function, parameters) = (function.handle(), parameters.as_ptr());
            let node =
                KernelNode { function, grid, block, shared_bytes, parameters, extra: null_mut() };
            let (after, count) =
                last.as_ref().map_or((null(), 0), |last| (last as *const Handle, 1));
            // SAFETY: the node follows at most one other of the same graph, and its parameters are
            // still there.
            check("adding a launch to a graph", unsafe {
                loader::cuGraphAddKernelNode(
                    &mut handle,
                    draft.0,
                    after,
                    count,
                    (&raw const node).cast(),
                )
            })?;
            last = Some(handle);
            Ok(())
        })?;
        // SAFETY: writes one handle.
        check("preparing a graph", unsafe {
            loader::cuGraphInstantiateWithFlags(&mut handle, draft.0, 0)
        })?;
        Ok(Self { gpu, handle: handle as usize })
    }

    /// # Safety
    /// The memory that the launches use must stay valid until they have run.
    pub unsafe fn launch(&mut self, stream: RawStream) -> Result<()> {
        // SAFETY: the caller's promise, and both handles are alive.
        let launch = |stream| unsafe { loader::cuGraphLaunch(self.handle as Handle, stream) };
        check("replaying a graph", stream.call(launch)?)
    }
}

impl RawStream {
    /// Has the graph that is being captured on this stream hold `token`. The driver drops it when
    /// that graph and all that was instantiated from it are gone, and their launches are done.
    pub fn give_to_captured_graph(self, token: Arc<()>) -> Result<()> {
        const NO_DESTRUCTOR_SYNC: u32 = 1;
        const MOVE: u32 = 1;
        const DOING: &str = "keeping an array alive for a captured graph";
        unsafe extern "C" fn release(token: Handle) {
            // SAFETY: the pointer came from `Arc::into_raw` below, and the driver calls this once.
            drop(unsafe { Arc::from_raw(token.cast::<()>()) });
        }
        let _entered = self.gpu.enter()?;
        let (mut status, mut graph, mut object) = (0, null_mut(), null_mut());
        // SAFETY: the stream is alive, each call writes only to these locals, and null is allowed
        // for what we do not ask. `release` makes no CUDA call, as the driver demands.
        unsafe {
            let (stream, unasked) = (self.handle as Handle, null_mut());
            let asked = loader::cuStreamGetCaptureInfo_v2(
                stream,
                &mut status,
                null_mut(),
                &mut graph,
                unasked,
                null_mut(),
            );
            check(DOING, asked)?;
            let token = Arc::into_raw(token) as Handle;
            let made =
                loader::cuUserObjectCreate(&mut object, token, release, 1, NO_DESTRUCTOR_SYNC);
            check(DOING, made)?;
            check(DOING, loader::cuGraphRetainUserObject(graph, object, 1, MOVE))
        }
    }
}

impl Drop for RawGraph {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.enter() {
            // SAFETY: it is ours, and the driver keeps it for launches that are still queued.
            unsafe { loader::cuGraphExecDestroy(self.handle as Handle) };
        }
    }
}

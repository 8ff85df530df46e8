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

/// An instantiated CUDA graph (`CUgraphExec`), whose launches run one after another.
pub struct RawGraph {
    gpu: &'static Gpu,
    handle: usize,
}

/// A `CUgraph`, to which nodes are added before it is instantiated.
struct GraphTemplate(Handle);

impl Drop for GraphTemplate {
    fn drop(&mut self) {
        // SAFETY: only this value has the handle, and an instantiated graph does not need its
        // template.
        unsafe { loader::cuGraphDestroy(self.0) };
    }
}

impl RawGraph {
    /// Builds and instantiates a graph. `build` adds each launch by calling the function that it is
    /// passed. The driver copies a launch's parameters at once, and they must be what its kernel
    /// takes.
    pub fn new(
        gpu: &'static Gpu,
        build: impl FnOnce(&mut dyn FnMut(Node<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let _context = gpu.enter()?;
        let mut handle = null_mut();
        // SAFETY: the driver writes only to the local `handle`.
        check("creating a graph", unsafe { loader::cuGraphCreate(&mut handle, 0) })?;
        let template = GraphTemplate(handle);
        let mut last = None;
        build(&mut |Node { function, grid, block, shared_bytes, parameters }| {
            let [grid, block] = [grid, block].map(|Dim3 { x, y, z }| [x, y, z]);
            let function = function.handle();
            let parameters = parameters.as_ptr();
            let node =
                KernelNode { function, grid, block, shared_bytes, parameters, extra: null_mut() };
            let (after, count) =
                last.as_ref().map_or((null(), 0), |last| (last as *const Handle, 1));
            // SAFETY: `after` points at `count` nodes of the same graph, and `node` and the
            // parameters that it points at outlive the call.
            check("adding a launch to a graph", unsafe {
                loader::cuGraphAddKernelNode(
                    &mut handle,
                    template.0,
                    after,
                    count,
                    (&raw const node).cast(),
                )
            })?;
            last = Some(handle);
            Ok(())
        })?;
        // SAFETY: the template is alive, and the driver writes only to the local `handle`.
        check("preparing a graph", unsafe {
            loader::cuGraphInstantiateWithFlags(&mut handle, template.0, 0)
        })?;
        Ok(Self { gpu, handle: handle as usize })
    }

    /// Queues all launches of the graph on `stream`.
    ///
    /// # Safety
    /// The memory that the launches use must stay valid until they have run.
    pub unsafe fn launch(&mut self, stream: RawStream) -> Result<()> {
        // SAFETY: the caller guarantees that the memory stays valid, and both the graph and the
        // stream are alive.
        let launch = |stream| unsafe { loader::cuGraphLaunch(self.handle as Handle, stream) };
        check("replaying a graph", stream.call(launch)?)
    }
}

impl RawStream {
    /// Makes the graph that is being captured on this stream own `token`, as a CUDA user object.
    /// The driver drops it when that graph and all of its instances are gone, and their launches
    /// have ended.
    pub fn give_to_captured_graph(self, token: Arc<()>) -> Result<()> {
        const NO_DESTRUCTOR_SYNC: u32 = 1;
        const MOVE: u32 = 1;
        const DOING: &str = "keeping an array alive for a captured graph";
        /// # Safety
        /// `token` must come from `Arc::into_raw`, and be released only once.
        unsafe extern "C" fn release(token: Handle) {
            // SAFETY: the pointer came from `Arc::into_raw` below, and the driver calls this once.
            drop(unsafe { Arc::from_raw(token.cast::<()>()) });
        }
        let _context = self.gpu.enter()?;
        let mut status = 0;
        let mut graph = null_mut();
        let mut object = null_mut();
        // SAFETY: the stream is alive, each call writes only to these locals, and null is allowed
        // for what we do not ask. `release` makes no CUDA call, as the driver demands.
        unsafe {
            let stream = self.handle as Handle;
            let unasked = null_mut();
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
        if let Ok(_context) = self.gpu.enter() {
            // SAFETY: only this value has the handle, and the driver defers freeing the graph until
            // its queued launches have run.
            unsafe { loader::cuGraphExecDestroy(self.handle as Handle) };
        }
    }
}

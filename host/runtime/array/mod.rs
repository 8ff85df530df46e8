//! Arrays whose dtype is known at run time.

mod view;

use std::ops::Range;
use std::sync::Arc;

use crate::base::{DType, Device, Error, Layout, Result};
use crate::runtime::memory::{Access, Origin, Owner, Storage};
use crate::runtime::ordering::ordered;
use crate::runtime::panics::PanicTracker;
use crate::runtime::stream::Stream;

/// The end of the error message for a host array on a stream whose work goes into a graph.
pub const NOT_IN_A_GRAPH: &str = "is in host memory, which a graph cannot use; copy to the device before recording, and back after a replay";

/// The end of the error message for an output that is the copy of an element.
pub const ELEMENT_COPY: &str = "is a single element such as `x[0]`, which is a read-only copy; write to the view `x[0, ...]` instead";

/// An n-dimensional array on one device.
///
/// It is a view: a clone, a slice or a transpose shares the same memory, as in NumPy. Threads that
/// write to the same elements at once must order that themselves.
#[derive(Clone)]
pub struct DynArray {
    storage: Arc<Storage>,
    /// The address of the first element. It may be misaligned if the memory is foreign.
    address: usize,
    dtype: DType,
    layout: Layout,
    writable: bool,
    is_element_copy: bool,
}

/// The kind of memory behind an array that ferrokern did not allocate.
#[derive(Clone, Debug)]
pub enum ForeignMemory {
    /// Ordinary host memory. An operation on any device takes it, and copies it as needed.
    Host,
    /// Another library's array on a device.
    Device {
        /// The device that the memory is on.
        device: Device,
        /// The stream on which that library uses it, if it has one. Work on the array is ordered
        /// with that stream, before and after.
        stream: Option<Stream>,
        /// Whether that library could reuse the memory too early if the owner were dropped with
        /// work still queued. If so, the owner is kept until the work is done.
        defer_drop: bool,
    },
}

impl DynArray {
    /// A new row-major array with arbitrary contents.
    pub fn empty(stream: &Stream, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::with_layout(stream, Layout::contiguous(shape, dtype.size())?, dtype)
    }

    pub(crate) fn with_layout(stream: &Stream, layout: Layout, dtype: DType) -> Result<Self> {
        let span = layout.span();
        let (storage, start) = Storage::allocate(stream, span.len())?;
        let address = start.wrapping_add_signed(-span.start);
        let storage = Arc::new(storage);
        let new = Self { storage, address, dtype, layout, writable: true, is_element_copy: false };
        new.clear_if_recording(stream).map(|()| new)
    }

    /// Zeroes a new array at once if `stream` only records the work that will fill it. It can be
    /// read before the first replay, and would show whatever its memory held last.
    pub fn clear_if_recording(&self, stream: &Stream) -> Result<()> {
        if stream.is_recording() { self.clear(stream) } else { Ok(()) }
    }

    /// Zeroes a new array. No graph records this.
    pub(crate) fn clear(&self, stream: &Stream) -> Result<()> {
        if self.layout.is_empty() {
            return Ok(());
        }
        let bytes = self.bytes();
        // SAFETY: `bytes` is the span of a new array, which nothing else uses, and `ordered` keeps
        // the memory from being reused until the fill has run.
        ordered(stream, [(self.storage(), Access::Write)].into_iter(), || unsafe {
            let Some(raw) = stream.raw() else {
                (bytes.start as *mut u8).write_bytes(0, bytes.len());
                return Ok(());
            };
            raw.zero(bytes.start, bytes.len())
        })
    }

    /// An array over memory that `owner` keeps alive.
    ///
    /// # Safety
    /// The elements that `layout` reaches from `address` must be valid where `memory` says, for as
    /// long as `owner` lives: for reading, and for writing if `writable`.
    ///
    /// # Panics
    /// If the layout is for elements of another size.
    #[inline(always)]
    pub unsafe fn borrowed(
        address: usize,
        dtype: DType,
        layout: Layout,
        writable: bool,
        memory: ForeignMemory,
        owner: Owner,
    ) -> Result<Self> {
        assert_eq!(layout.item_size, dtype.size(), "the layout is not for {dtype}");
        if address == 0 && !layout.is_empty() {
            return Err(Error::Invalid(
                "an array has elements but no memory: its address is null".into(),
            ));
        }
        let bytes = layout.span().len();
        let storage = match memory {
            ForeignMemory::Host => Storage::new(Device::cpu()?, Origin::Host(owner)),
            ForeignMemory::Device { device, stream: producer, defer_drop } => {
                Storage::new(device, Origin::Borrowed { owner, bytes, producer, defer_drop })
            }
        };
        Ok(Self {
            storage: Arc::new(storage),
            address,
            dtype,
            layout,
            writable,
            is_element_copy: false,
        })
    }

    /// How many arrays share its memory, this one among them.
    pub(super) fn views(&self) -> usize {
        Arc::strong_count(&self.storage)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// Where the memory is.
    #[inline]
    pub fn device(&self) -> Device {
        self.storage.device
    }

    /// Whether it may be an output.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Marks it, and its views, as the copy of an element that Python's `x[0]` gives. That is refused
    /// as an output, because whoever passes it means to write to `x`.
    pub fn into_element_copy(self) -> Self {
        Self { is_element_copy: true, ..self }
    }

    /// Whether it comes from [`into_element_copy`](Self::into_element_copy).
    pub fn is_element_copy(&self) -> bool {
        self.is_element_copy
    }

    /// Whether its memory is somebody else's.
    pub fn is_borrowed(&self) -> bool {
        self.storage.is_borrowed()
    }

    /// Whether it borrows from [`ForeignMemory::Host`].
    #[inline]
    pub fn is_host(&self) -> bool {
        self.storage.is_host()
    }

    /// The stream on which the library that owns the memory uses it.
    pub fn producer_stream(&self) -> Option<&Stream> {
        self.storage.producer()
    }

    /// The address of the first element. Before anything uses it, call [`export`](Self::export).
    pub fn address(&self) -> usize {
        self.address
    }

    /// Whether every element lies at a multiple of its size.
    pub fn is_aligned(&self) -> bool {
        let strides = self.layout.long_axes().map(|(_, stride)| stride as usize);
        let all_bits = strides.fold(self.address, |bits, stride| bits | stride);
        self.layout.is_empty() || all_bits.is_multiple_of(self.dtype.size())
    }

    /// Prepares for another library to use the memory on `stream`, which is made to wait for our
    /// queued work on it. With no stream, the caller waits.
    ///
    /// We cannot see that library's work, so the memory is not reused until after a wait for the
    /// whole device.
    pub fn export(&self, stream: Option<&Stream>) -> Result<()> {
        self.export_unordered()?;
        stream.map_or(Ok(()), |stream| self.storage.note_capture(stream))?;
        self.storage.blockers(stream, Access::Write).into_iter().try_for_each(|busy| match stream {
            Some(stream) => stream.order_after(&busy),
            None => busy.finish_own(Some(self.storage())),
        })
    }

    /// As [`export`](Self::export), for a library that orders the work itself.
    pub fn export_unordered(&self) -> Result<()> {
        self.mark_shared();
        PanicTracker::of(self.device()).expose(&self.storage)
    }

    /// Notes that another library may use the memory between our calls, and orders nothing.
    pub fn mark_shared(&self) {
        self.storage.sharing.mark_shared();
    }

    /// Whether it was exported, or [marked](Self::mark_shared) so.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.storage.sharing.is_shared()
    }

    /// Notes the stream that the array was exported for. From now on our work on the memory waits
    /// for that stream, and that stream for our work.
    pub fn set_consumer(&self, stream: &Stream) -> Result<()> {
        self.storage.note_capture(stream)?;
        self.storage.sharing.set_consumer(stream)
    }

    /// Whether `stream` is that of its producer or of its consumer, so that all work on the array
    /// is already ordered with it.
    pub fn is_ordered_with(&self, stream: &Stream) -> bool {
        // The consumer's stream is left out while it is being captured.
        self.producer_stream() == Some(stream)
            || (self.storage.sharing.consumer().as_ref() == Some(stream) && !stream.is_captured())
    }

    /// The object that keeps foreign memory alive, if it is a `T`.
    pub fn owner<T: 'static>(&self) -> Option<&T> {
        self.storage.owner()?.downcast_ref()
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The range of addresses that the elements occupy.
    pub(crate) fn bytes(&self) -> Range<usize> {
        let span = self.layout.span();
        self.address.wrapping_add_signed(span.start)..self.address.wrapping_add_signed(span.end)
    }

    /// Whether the two could share a byte.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        // Memory of our own belongs to one storage, unless another has borrowed it.
        let is_borrowed = self.storage.is_borrowed() || other.storage.is_borrowed();
        if !is_borrowed && !Arc::ptr_eq(&self.storage, &other.storage) {
            return false;
        }
        let (a, b) = (self.bytes(), other.bytes());
        a.start < b.end && b.start < a.end
    }
}

impl std::fmt::Debug for DynArray {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DynArray({:?}, {}, {})", self.shape(), self.dtype, self.device())
    }
}

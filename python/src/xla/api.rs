//! The part of XLA's foreign function interface that the handler uses.
//!
//! The structs follow `xla/ffi/api/c_api.h`, which comes with jaxlib. XLA adds fields only at a
//! struct's end, so those that we only read end at the last field that we need.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

use ferrokern::untyped::DType;

/// The major and minor version of that header.
const VERSION: (c_int, c_int) = (0, 3);

const METADATA_EXTENSION: c_int = 1;
const ARRAY_ATTRIBUTE: c_int = 1;
const STRING_ATTRIBUTE: c_int = 4;
const U64: c_int = 9;

/// An `XLA_FFI_Error`, or null for success.
pub type Status = *mut c_void;

/// The kinds of error that we report.
#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    ResourceExhausted = 8,
    Internal = 13,
}

/// How nearly every struct begins.
#[repr(C)]
struct Header {
    size: usize,
    extension: *const Extension,
}

impl Header {
    /// XLA counts a struct's size to the end of its last field, and accepts any that is larger.
    fn of<T>() -> Self {
        Self { size: size_of::<T>(), extension: ptr::null() }
    }
}

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *const Self,
}

#[repr(C)]
struct MetadataExtension {
    base: Extension,
    metadata: *mut Metadata,
}

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct Version {
    header: Header,
    major: c_int,
    minor: c_int,
}

#[repr(C)]
struct NewError {
    header: Header,
    message: *const c_char,
    code: c_int,
}

/// The arguments of a function that asks the context of a call for one value.
#[repr(C)]
struct Query<T> {
    header: Header,
    context: *mut c_void,
    answer: T,
}

type Ask<T> = unsafe extern "C" fn(*mut Query<T>) -> Status;

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    create_error: unsafe extern "C" fn(*mut NewError) -> Status,
    before_stream: [*const c_void; 3],
    stream: Ask<usize>,
    before_device_ordinal: [*const c_void; 12],
    device_ordinal: Ask<i32>,
}

#[repr(C)]
struct List<T> {
    header: Header,
    len: i64,
    kinds: *const c_int,
    items: *const *const T,
}

#[repr(C)]
struct Attributes {
    names: List<Span>,
    values: *const *const c_void,
}

#[repr(C)]
struct Span {
    data: *const u8,
    len: usize,
}

#[repr(C)]
struct Array {
    dtype: c_int,
    len: usize,
    data: *const c_void,
}

/// An operand or a result. Its layout is row-major, unless the call asks for another.
#[repr(C)]
pub struct Buffer {
    header: Header,
    dtype: c_int,
    pub address: usize,
    rank: i64,
    shape: *const usize,
}

/// All that XLA passes to a handler. Only XLA makes one, so its pointers are valid while it is borrowed.
#[repr(C)]
pub struct CallFrame {
    header: Header,
    api: *const Api,
    context: *mut c_void,
    stage: c_int,
    operands: List<Buffer>,
    results: List<Buffer>,
    attributes: Attributes,
}

/// # Safety
/// Unless `len` is zero, `data` must point at that many items, which live for `'a`.
unsafe fn slice<'a, T>(data: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller guarantees it. An empty C array may be null, which a slice may not.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

impl<T> List<T> {
    fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: XLA's list has `len` pointers, each to an item that lives as long as the frame.
        unsafe { slice(self.items, self.len as usize).iter().map(|&item| &*item) }
    }
}

impl Span {
    fn bytes(&self) -> &[u8] {
        // SAFETY: XLA's span has `len` bytes, which live as long as the frame.
        unsafe { slice(self.data, self.len) }
    }
}

impl Buffer {
    pub fn shape(&self) -> &[usize] {
        // SAFETY: a buffer has `rank` lengths. They are `int64_t`, and never negative.
        unsafe { slice(self.shape, self.rank as usize) }
    }

    pub fn dtype(&self) -> Option<DType> {
        use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32};
        const FROM_ONE: [DType; 12] =
            [Bool, I8, I16, I32, I64, U8, U16, U32, DType::U64, F16, F32, F64];
        match self.dtype {
            code @ 1..=12 => Some(FROM_ONE[code as usize - 1]),
            15 => Some(DType::C64),
            16 => Some(BF16),
            18 => Some(DType::C128),
            19 => Some(DType::F8E5M2),
            20 => Some(DType::F8E4M3),
            _ => None,
        }
    }
}

impl CallFrame {
    /// XLA first calls a handler only to ask for its version. If this is that call, it is answered.
    pub fn answer_metadata(&self) -> bool {
        let extension = self.header.extension;
        // SAFETY: an extension is null or valid, and one of this kind points at metadata to fill in.
        unsafe {
            if extension.as_ref().is_none_or(|it| it.kind != METADATA_EXTENSION) {
                return false;
            }
            let metadata = &mut *(*extension.cast::<MetadataExtension>()).metadata;
            let (major, minor) = VERSION;
            metadata.version = Version { header: Header::of::<Version>(), major, minor };
            // No trait is claimed, so XLA does not capture the call into a CUDA graph. A first call
            // may load and tune a kernel, which a capture forbids.
            metadata.traits = 0;
        }
        true
    }

    pub fn operands(&self) -> impl Iterator<Item = &Buffer> {
        self.operands.iter()
    }

    pub fn results(&self) -> impl Iterator<Item = &Buffer> {
        self.results.iter()
    }

    /// The attribute of this name, if it is a string.
    pub fn text(&self, name: &str) -> Option<&[u8]> {
        // SAFETY: the value of a string attribute is a span.
        Some(unsafe { &*self.attribute(name, STRING_ATTRIBUTE)?.cast::<Span>() }.bytes())
    }

    /// The attribute of this name, if it is an array of `u64`.
    pub fn words(&self, name: &str) -> Option<&[u64]> {
        // SAFETY: the value of an array attribute is an `Array`, with `len` items of its dtype.
        unsafe {
            let array = &*self.attribute(name, ARRAY_ATTRIBUTE)?.cast::<Array>();
            (array.dtype == U64).then(|| slice(array.data.cast(), array.len))
        }
    }

    fn attribute(&self, name: &str, kind: c_int) -> Option<*const c_void> {
        let Attributes { names, values } = &self.attributes;
        let position = names.iter().position(|it| it.bytes() == name.as_bytes())?;
        // SAFETY: there are as many kinds and values as names.
        unsafe { (*names.kinds.add(position) == kind).then(|| *values.add(position)) }
    }

    /// The `CUstream` of a call on a GPU.
    pub fn stream(&self) -> Result<usize, Status> {
        self.ask(self.api().stream)
    }

    pub fn device_ordinal(&self) -> Result<u32, Status> {
        self.ask(self.api().device_ordinal).map(i32::cast_unsigned)
    }

    fn ask<T: Default>(&self, function: Ask<T>) -> Result<T, Status> {
        let header = Header::of::<Query<T>>();
        let mut query = Query { header, context: self.context, answer: T::default() };
        // SAFETY: the query has the function's layout, and the context of the running call.
        let status = unsafe { function(&mut query) };
        if status.is_null() { Ok(query.answer) } else { Err(status) }
    }

    /// A new error, which XLA owns once the handler has returned it.
    pub fn error(&self, code: Code, message: &str) -> Status {
        let message = CString::new(message.replace('\0', "")).expect("it has no NUL");
        let header = Header::of::<NewError>();
        let mut arguments = NewError { header, message: message.as_ptr(), code: code as c_int };
        // SAFETY: the arguments have the function's layout, and it copies the message.
        unsafe { (self.api().create_error)(&mut arguments) }
    }

    fn api(&self) -> &Api {
        // SAFETY: XLA refuses a handler of a newer version, so its table has all that ours has.
        unsafe { &*self.api }
    }
}

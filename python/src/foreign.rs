//! What an exchange protocol says about another library's array.

use std::any::Any;

use ferrokern::untyped::{DType, Layout};
use ferrokern::{Device, Stream};

/// An object that keeps memory alive.
pub type Owner = Box<dyn Any + Send + Sync>;

/// Another library's memory, as DLPack or the CUDA array interface describes it.
pub struct Foreign {
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub writable: bool,
    pub device: Device,
    /// The stream on which its contents become ready. A protocol leaves it out for a library that
    /// has a current stream, which is asked for separately.
    pub stream: Option<Stream>,
    pub owner: Owner,
}

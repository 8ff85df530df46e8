use crate::Dim3;

/// Where a kernel first panicked. Each PTX module that can panic has one, as a global.
///
/// Built PTX holds this layout, so it may never change within a format version.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRecord {
    /// Zero until a thread claims the record.
    pub claimed: u32,
    /// The line of the panic, counted from one.
    pub line: u32,
    /// The column of the panic, counted from one.
    pub column: u32,
    /// The length of the file's name, in bytes.
    pub file_len: u32,
    /// The device address of the file's name, in UTF-8.
    pub file: u64,
    /// The block that panicked.
    pub block: Dim3,
    /// The thread that panicked.
    pub thread: Dim3,
}

impl FaultRecord {
    /// The name of the global.
    pub const SYMBOL: &str = "FERROKERN_FAULT";
}

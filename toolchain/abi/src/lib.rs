//! What kernels, launchers and the simulator agree on.
//!
//! This crate is compiled into every side: the GPU code, the host library, and kernels built for
//! the CPU. It holds data definitions, and what both the link step and the host do with PTX text.
#![no_std]

extern crate alloc;

mod arch;
mod axis;
mod dim3;
mod dtype;
mod fault;
mod field;
mod finding;
mod generic;
pub mod groups;
pub mod hopper;
mod mode;
mod parameter;
pub mod pipeline;
pub mod print;
pub mod ptxas;
pub mod rows;
pub mod signature;
pub mod sim;
mod tensor_box;
pub mod tiles;
pub mod trace;
pub mod tuning;

pub use arch::{Arch, UnknownArch};
pub use axis::OutputAxis;
pub use dim3::Dim3;
pub use dtype::{DType, Kind};
pub use fault::{FaultRecord, Mailbox, Report, Text, Ticket};
pub use field::{Field, FieldKind, Validity};
pub use finding::{Finding, FindingKind, SourceLine};
pub use generic::{ConstValue, Generic};
pub use mode::{Mode, TENSOR_MAP_ALIGN, TENSOR_MAP_SIZE};
pub use parameter::{Element, MAX_AXIS_LEN, MAX_PARAMETER_RANK, Parameter};
pub use tensor_box::{MAX_TENSOR_MAP_RANK, TensorBox};

//! The kernels in gpu/, which build.rs has compiled.
//!
//! Each `#[kernel]` there is a function here, which takes its generic arguments and gives that
//! instance, or `None` if it is not listed. From there on it is a kernel like any user's.

use std::io::Read;
use std::ops::Range;

use once_cell::race::OnceRef;
use ruzstd::decoding::StreamingDecoder;

use super::{GpuCode, Kernel, Linked, Origin, Program};
use crate::base::DType;

include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// One instance. Each is a program of its own, so that a first call has the driver compile only
/// what it needs.
struct Embedded {
    symbol: &'static str,
    /// The compressed PTX of several instances, and this one's part of that text.
    pack: &'static [u8],
    part: Range<usize>,
    program: OnceRef<'static, Program>,
}

impl Embedded {
    const fn new(symbol: &'static str, pack: &'static [u8], part: Range<usize>) -> Self {
        Self { symbol, pack, part, program: OnceRef::new() }
    }

    fn ptx(&self) -> String {
        const INTACT: &str = "the build script has compressed this text";
        let mut text = String::new();
        let decoder = StreamingDecoder::new(self.pack).expect(INTACT);
        decoder.take(self.part.end as u64).read_to_string(&mut text).expect(INTACT);
        text[self.part.clone()].into()
    }

    fn kernel(&self) -> Option<Kernel> {
        let program = self.program.get_or_init(|| {
            let on_sim = cfg_select! {
                feature = "sim" => ferrokern_gpu::kernels::on_sim(self.symbol),
                _ => None,
            };
            let origin = Origin::Builtin(Linked(on_sim));
            let program = Program::new(GpuCode::Ptx(self.ptx().into()), origin);
            program.unwrap_or_else(|error| panic!("the built-in `{}`: {error}", self.symbol))
        });
        program.kernels().next()
    }
}

//! Reads only a part of a bitcode file.

use std::collections::HashSet;
use std::ptr::null_mut;

use super::*;
use crate::Result;

impl Module {
    /// Reads the kernels that `is_wanted` by name, and what they use. The bodies of the other
    /// functions, such as most of `core`, are never parsed.
    pub fn parse_kernels(bitcode: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        // An LLVM context serves one thread, so each module gets its own.
        let context = llvm!(LLVMContextCreate());
        // The names of local values never reach the PTX, and every pass would spend time on them.
        llvm!(LLVMContextSetDiscardValueNames(context, 1));
        let (data, len) = (bitcode.as_ptr().cast(), bitcode.len());
        let buffer = llvm!(LLVMCreateMemoryBufferWithMemoryRangeCopy(data, len, UNNAMED));
        let mut module = null_mut();
        // The module takes the buffer, and reads from it for as long as it lives.
        if llvm!(LLVMGetBitcodeModuleInContext2(context, buffer, &mut module)) != 0 {
            return Err("the input is not LLVM bitcode".into());
        }
        let module = Self(module);
        let others = module.definitions().filter(|it| it.is_kernel() && !is_wanted(&it.name()));
        others.for_each(Value::make_internal);
        let roots = module.definitions().chain(module.globals()).filter(|it| !it.is_internal());
        module.read_bodies(roots.collect());
        module.run_passes(c"globaldce", None).map(|()| module)
    }

    /// Reads the body of each function that is among `roots`, or can be reached from one.
    fn read_bodies(&self, roots: Vec<Value>) {
        // The C interface has no call that only reads a body, but running no passes on it does that.
        let reader = llvm!(LLVMCreateFunctionPassManagerForModule(self.0));
        let (mut seen, mut pending) = (roots.iter().copied().collect::<HashSet<_>>(), roots);
        while let Some(value) = pending.pop() {
            let mut users = vec![value];
            if value.is_function() {
                llvm!(LLVMRunFunctionPassManager(reader, value.0));
                users.extend(value.instructions());
            }
            let constants =
                users.into_iter().flat_map(Value::operands).filter(|it| it.is_constant());
            pending.extend(constants.filter(|&constant| seen.insert(constant)));
        }
        llvm!(LLVMDisposePassManager(reader));
    }
}

impl Value {
    fn is_internal(self) -> bool {
        const PRIVATE: i32 = 9;
        [INTERNAL, PRIVATE].contains(&llvm!(LLVMGetLinkage(self.0)))
    }

    /// Functions and globals count as constants, since their addresses are.
    fn is_constant(self) -> bool {
        llvm!(LLVMIsConstant(self.0)) != 0
    }
}

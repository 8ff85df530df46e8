//! Modules, and the target machine that turns them into PTX.

use std::ptr::null_mut;

use super::*;
use crate::Result;
use crate::arch::Arch;

const TRIPLE: &CStr = c"nvptx64-nvidia-cuda";

pub struct Module(pub(super) Ref);

impl Module {
    pub fn to_bitcode(&self) -> Vec<u8> {
        take_buffer(llvm!(LLVMWriteBitcodeToMemoryBuffer(self.0)))
    }

    pub fn run_passes(&self, passes: &CStr, machine: Option<&Machine>) -> Result<()> {
        let options = llvm!(LLVMCreatePassBuilderOptions());
        let machine = machine.map_or(null_mut(), |machine| machine.0);
        let error = llvm!(LLVMRunPasses(self.0, passes.as_ptr(), machine, options));
        llvm!(LLVMDisposePassBuilderOptions(options));
        if error.is_null() { Ok(()) } else { Err(owned(llvm!(LLVMGetErrorMessage(error)))) }
    }

    pub fn functions(&self) -> impl Iterator<Item = Value> {
        list(llvm!(LLVMGetFirstFunction(self.0)), LLVMGetNextFunction)
    }

    pub fn definitions(&self) -> impl Iterator<Item = Value> {
        self.functions().filter(|function| !function.is_declaration())
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.definitions().flat_map(Value::instructions)
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        Value::new(llvm!(LLVMGetNamedFunction(self.0, c_string(name).as_ptr())))
    }

    pub fn declare_function(&self, name: &str, ty: Type) -> Value {
        Value(llvm!(LLVMAddFunction(self.0, c_string(name).as_ptr(), ty.0)))
    }

    /// The function or the global of this name.
    pub fn symbol(&self, name: &str) -> Option<Value> {
        let global = || Value::new(llvm!(LLVMGetNamedGlobal(self.0, c_string(name).as_ptr())));
        self.function(name).or_else(global)
    }

    /// Declares an intrinsic. An overloaded one takes the `types` that it is overloaded on.
    pub fn intrinsic(&self, name: &str, types: &[Type]) -> Value {
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        let types: Vec<_> = types.iter().map(|ty| ty.0).collect();
        Value(llvm!(LLVMGetIntrinsicDeclaration(self.0, id, types.as_ptr(), types.len())))
    }

    /// Copies this module, lets `change` work on the copy, and then moves in the visible symbols of
    /// the copy and all that they use.
    pub fn link_copy(&self, change: impl FnOnce(&Self)) -> Result<()> {
        // The copy shares this module's context, and linking destroys it.
        let copy = std::mem::ManuallyDrop::new(Self(llvm!(LLVMCloneModule(self.0))));
        change(&copy);
        let failed = llvm!(LLVMLinkModules2(self.0, copy.0));
        if failed == 0 { Ok(()) } else { Err("LLVM cannot link a module with its copy".into()) }
    }

    pub fn globals(&self) -> impl Iterator<Item = Value> {
        list(llvm!(LLVMGetFirstGlobal(self.0)), LLVMGetNextGlobal)
    }

    pub fn add_global(&self, name: &str, ty: Type, space: Space, alignment: u32) -> Value {
        let name = c_string(name);
        let global = llvm!(LLVMAddGlobalInAddressSpace(self.0, ty.0, name.as_ptr(), space as u32));
        llvm!(LLVMSetAlignment(global, alignment));
        Value(global)
    }

    pub fn int_type(&self, bits: u32) -> Type {
        Type(llvm!(LLVMIntTypeInContext(self.context(), bits)))
    }

    pub fn bytes_type(&self, len: u64) -> Type {
        Type(llvm!(LLVMArrayType2(self.int_type(8).0, len)))
    }

    pub fn pointer_type(&self, space: Space) -> Type {
        Type(llvm!(LLVMPointerTypeInContext(self.context(), space as u32)))
    }

    pub fn builder_before(&self, instruction: Value) -> Builder<'_> {
        let builder = llvm!(LLVMCreateBuilderInContext(self.context()));
        llvm!(LLVMPositionBuilderBefore(builder, instruction.0));
        Builder(builder, self)
    }

    /// A builder for the body of a function that has none yet.
    pub fn builder_for_body(&self, function: Value) -> Builder<'_> {
        let builder = llvm!(LLVMCreateBuilderInContext(self.context()));
        let block = llvm!(LLVMAppendBasicBlockInContext(self.context(), function.0, UNNAMED));
        llvm!(LLVMPositionBuilderAtEnd(builder, block));
        Builder(builder, self)
    }

    pub(super) fn context(&self) -> Ref {
        llvm!(LLVMGetModuleContext(self.0))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A context frees its modules, and each module has a context of its own.
        llvm!(LLVMContextDispose(self.context()));
    }
}

pub struct Machine(Ref);

impl Machine {
    /// Every CUDA 12 driver loads PTX 8.0, and Hopper's instructions need no more.
    pub const FEATURES: &str = "+ptx80";

    pub fn new(arch: Arch) -> Result<Self> {
        let (triple, mut target, mut error) = (TRIPLE.as_ptr(), null_mut(), null());
        if llvm!(LLVMGetTargetFromTriple(triple, &mut target, &mut error)) != 0 {
            return Err(owned(error));
        }
        let (cpu, features) = (c_string(&arch.to_string()), c_string(Self::FEATURES));
        let (cpu, features, aggressive) = (cpu.as_ptr(), features.as_ptr(), 3);
        Ok(Self(llvm!(LLVMCreateTargetMachine(target, triple, cpu, features, aggressive, 0, 0))))
    }

    pub fn emit(&self, module: &Module) -> Result<String> {
        let (mut error, mut buffer) = (null(), null_mut());
        if llvm!(LLVMTargetMachineEmitToMemoryBuffer(self.0, module.0, 0, &mut error, &mut buffer))
            != 0
        {
            return Err(owned(error));
        }
        String::from_utf8(take_buffer(buffer)).map_err(|e| e.to_string())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        llvm!(LLVMDisposeTargetMachine(self.0));
    }
}

fn take_buffer(buffer: Ref) -> Vec<u8> {
    let (start, len) = (llvm!(LLVMGetBufferStart(buffer)), llvm!(LLVMGetBufferSize(buffer)));
    let bytes = llvm!(std::slice::from_raw_parts(start.cast(), len)).to_vec();
    llvm!(LLVMDisposeMemoryBuffer(buffer));
    bytes
}

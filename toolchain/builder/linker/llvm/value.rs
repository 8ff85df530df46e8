//! Types, and values of every sort.

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Type(pub(super) Ref);

impl Type {
    pub fn undefined(self) -> Value {
        Value(llvm!(LLVMGetUndef(self.0)))
    }

    pub fn zero(self) -> Value {
        Value(llvm!(LLVMConstNull(self.0)))
    }

    /// What a function of this type returns.
    pub fn result(self) -> Self {
        Self(llvm!(LLVMGetReturnType(self.0)))
    }

    /// The type of a function that returns this type.
    pub fn function_of(self, parameters: &[Self]) -> Self {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.0).collect();
        Self(llvm!(LLVMFunctionType(self.0, parameters.as_ptr(), parameters.len() as u32, 0)))
    }

    pub fn constant(self, value: u64) -> Value {
        Value(llvm!(LLVMConstInt(self.0, value, 0)))
    }
}

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(super) Ref);

/// Any value.
impl Value {
    pub(super) fn new(handle: Ref) -> Option<Self> {
        (!handle.is_null()).then_some(Self(handle))
    }

    fn is(self, test: unsafe extern "C" fn(Ref) -> Ref) -> bool {
        !llvm!(test(self.0)).is_null()
    }

    pub fn name(self) -> String {
        let mut len = 0;
        owned_bytes(llvm!(LLVMGetValueName2(self.0, &mut len)), len)
    }

    pub fn ty(self) -> Type {
        Type(llvm!(LLVMTypeOf(self.0)))
    }

    pub fn opcode(self) -> Opcode {
        Opcode(llvm!(LLVMGetInstructionOpcode(self.0)))
    }

    pub fn is_used(self) -> bool {
        self.is(LLVMGetFirstUse)
    }

    pub fn is_parameter(self) -> bool {
        self.is(LLVMIsAArgument)
    }

    pub fn is_inline_assembly(self) -> bool {
        self.is(LLVMIsAInlineAsm)
    }

    pub fn is_memcpy(self) -> bool {
        self.is(LLVMIsAMemCpyInst)
    }

    pub fn is_memmove(self) -> bool {
        self.is(LLVMIsAMemMoveInst)
    }

    /// Whether this is a `memcpy`, a `memmove` or a `memset`.
    pub fn is_memory_intrinsic(self) -> bool {
        self.is(LLVMIsAMemIntrinsic)
    }

    pub fn is_undefined(self) -> bool {
        llvm!(LLVMIsUndef(self.0)) != 0
    }

    pub fn never_returns(self) -> bool {
        self.is(LLVMIsAFunction) && self.attribute(FUNCTION, "noreturn").is_some()
    }

    pub fn as_number(self) -> Option<u64> {
        self.is(LLVMIsAConstantInt).then(|| llvm!(LLVMConstIntGetZExtValue(self.0)))
    }

    pub fn as_text(self) -> Option<String> {
        self.as_bytes().map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    pub fn replace_uses(self, new: Self) {
        llvm!(LLVMReplaceAllUsesWith(self.0, new.0));
    }
}

/// Globals and functions.
impl Value {
    pub fn is_declaration(self) -> bool {
        llvm!(LLVMIsDeclaration(self.0)) != 0
    }

    pub fn make_internal(self) {
        llvm!(LLVMSetLinkage(self.0, INTERNAL));
    }

    pub fn make_visible(self) {
        const EXTERNAL: i32 = 0;
        llvm!(LLVMSetLinkage(self.0, EXTERNAL));
    }

    pub fn section(self) -> String {
        owned(llvm!(LLVMGetSection(self.0)))
    }

    pub fn alignment(self) -> u32 {
        llvm!(LLVMGetAlignment(self.0))
    }

    pub fn value_type(self) -> Type {
        Type(llvm!(LLVMGlobalGetValueType(self.0)))
    }

    pub fn initializer(self) -> Option<Self> {
        Self::new(llvm!(LLVMGetInitializer(self.0)))
    }

    /// Gives a global its value, and hides it from outside the module.
    pub fn define(self, value: Self) {
        llvm!(LLVMSetInitializer(self.0, value.0));
        self.make_internal();
    }

    pub fn constant_cast(self, pointer: Type) -> Self {
        Self(llvm!(LLVMConstAddrSpaceCast(self.0, pointer.0)))
    }

    pub fn delete_global(self) {
        llvm!(LLVMDeleteGlobal(self.0));
    }

    pub fn is_kernel(self) -> bool {
        llvm!(LLVMGetFunctionCallConv(self.0)) == PTX_KERNEL
    }

    pub fn parameter(self, index: u32) -> Self {
        Self(llvm!(LLVMGetParam(self.0, index)))
    }

    pub fn instructions(self) -> impl Iterator<Item = Self> {
        self.blocks().flat_map(Self::contents)
    }

    pub fn calls(self) -> impl Iterator<Item = Self> {
        self.instructions().filter(|instruction| instruction.opcode() == Opcode::CALL)
    }
}

/// Instructions.
impl Value {
    pub fn operand(self, index: u32) -> Self {
        Self(llvm!(LLVMGetOperand(self.0, index)))
    }

    pub fn set_operand(self, index: u32, value: Self) {
        llvm!(LLVMSetOperand(self.0, index, value.0));
    }

    pub fn callee(self) -> Self {
        Self(llvm!(LLVMGetCalledValue(self.0)))
    }

    /// The type of the function that a call calls.
    pub fn called_type(self) -> Type {
        Type(llvm!(LLVMGetCalledFunctionType(self.0)))
    }

    pub fn is_integer_division(self) -> bool {
        // `udiv`, `sdiv`, `urem` and `srem`.
        matches!(self.opcode(), Opcode(14 | 15 | 17 | 18))
    }

    pub fn next_instruction(self) -> Self {
        Self(llvm!(LLVMGetNextInstruction(self.0)))
    }

    pub fn ordering(self) -> Ordering {
        Ordering(llvm!(LLVMGetOrdering(self.0)))
    }

    pub fn set_ordering(self, ordering: Ordering) {
        llvm!(LLVMSetOrdering(self.0, ordering.0));
    }

    pub fn set_volatile(self, is_volatile: bool) {
        llvm!(LLVMSetVolatile(self.0, is_volatile.into()));
    }

    pub fn erase_instruction(self) {
        llvm!(LLVMInstructionEraseFromParent(self.0));
    }

    pub fn replace_instruction(self, new: Self) {
        self.replace_uses(new);
        self.erase_instruction();
    }
}

/// The attributes of functions and calls.
impl Value {
    pub fn attribute(self, index: u32, name: &str) -> Option<u64> {
        let get = self.either([LLVMGetEnumAttributeAtIndex, LLVMGetCallSiteEnumAttribute]);
        let attribute = llvm!(get(self.0, index, attribute_kind(name)));
        (!attribute.is_null()).then(|| llvm!(LLVMGetEnumAttributeValue(attribute)))
    }

    pub fn remove_attribute(self, index: u32, name: &str) {
        let remove = self.either([LLVMRemoveEnumAttributeAtIndex, LLVMRemoveCallSiteEnumAttribute]);
        llvm!(remove(self.0, index, attribute_kind(name)));
    }

    pub fn set_attribute(self, index: u32, name: &str, value: u64) {
        self.add(
            index,
            llvm!(LLVMCreateEnumAttribute(self.context(), attribute_kind(name), value)),
        );
    }

    /// This function only computes its result, so its calls may be merged, moved or dropped.
    pub fn promise_purity(self) {
        self.remove_attribute(FUNCTION, "convergent");
        for attribute in ["memory", "nounwind", "willreturn", "speculatable"] {
            self.set_attribute(FUNCTION, attribute, 0);
        }
    }

    /// This function may read any memory, but writes only what the module cannot address.
    pub fn promise_no_visible_writes(self) {
        // `memory(read, inaccessiblemem: readwrite)`. Each kind of memory has two bits, for reads
        // and for writes, and the inaccessible kind is the second of six.
        self.set_attribute(FUNCTION, "memory", 0b01_01_01_01_11_01);
    }

    /// This function accesses only memory that the module cannot address. Its calls then stay where they
    /// are, but do not keep the kernel's own values in memory.
    pub fn promise_hidden_effects(self) {
        // `memory(inaccessiblemem: readwrite)`.
        self.set_attribute(FUNCTION, "memory", 0b11_00);
    }

    pub fn set_type_attribute(self, index: u32, name: &str, ty: Type) {
        self.add(index, llvm!(LLVMCreateTypeAttribute(self.context(), attribute_kind(name), ty.0)));
    }

    pub fn set_text_attribute(self, index: u32, key: &str, value: &str) {
        let [(key, key_len), (value, len)] =
            [key, value].map(|s| (s.as_ptr().cast(), s.len() as u32));
        self.add(index, llvm!(LLVMCreateStringAttribute(self.context(), key, key_len, value, len)));
    }

    fn add(self, index: u32, attribute: Ref) {
        let add = self.either([LLVMAddAttributeAtIndex, LLVMAddCallSiteAttribute]);
        llvm!(add(self.0, index, attribute));
    }

    fn either<T>(self, [for_function, for_call]: [T; 2]) -> T {
        if self.is(LLVMIsAFunction) { for_function } else { for_call }
    }

    fn context(self) -> Ref {
        llvm!(LLVMGetTypeContext(self.ty().0))
    }
}

fn attribute_kind(name: &str) -> u32 {
    llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

//! The part of LLVM's C interface that the link step uses.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
pub type Text = *const c_char;

unsafe extern "C" {
    pub fn LLVMInitializeNVPTXTargetInfo();
    pub fn LLVMInitializeNVPTXTarget();
    pub fn LLVMInitializeNVPTXTargetMC();
    pub fn LLVMInitializeNVPTXAsmPrinter();
    pub fn LLVMParseCommandLineOptions(count: c_int, options: *const Text, overview: Text);

    pub fn LLVMContextCreate() -> Ref;
    pub fn LLVMContextSetDiscardValueNames(context: Ref, discard: c_int);
    pub fn LLVMContextDispose(context: Ref);
    pub fn LLVMCreateMemoryBufferWithMemoryRangeCopy(data: Text, len: usize, name: Text) -> Ref;
    pub fn LLVMGetBufferStart(buffer: Ref) -> Text;
    pub fn LLVMGetBufferSize(buffer: Ref) -> usize;
    pub fn LLVMDisposeMemoryBuffer(buffer: Ref);
    pub fn LLVMWriteBitcodeToMemoryBuffer(module: Ref) -> Ref;
    pub fn LLVMGetBitcodeModuleInContext2(context: Ref, buffer: Ref, module: &mut Ref) -> c_int;
    pub fn LLVMCreateFunctionPassManagerForModule(module: Ref) -> Ref;
    pub fn LLVMRunFunctionPassManager(manager: Ref, function: Ref) -> c_int;
    pub fn LLVMDisposePassManager(manager: Ref);
    pub fn LLVMLinkModules2(into: Ref, from: Ref) -> c_int;
    pub fn LLVMCloneModule(module: Ref) -> Ref;
    pub fn LLVMGetModuleContext(module: Ref) -> Ref;
    pub fn LLVMCreatePassBuilderOptions() -> Ref;
    pub fn LLVMDisposePassBuilderOptions(options: Ref);
    pub fn LLVMRunPasses(module: Ref, passes: Text, machine: Ref, options: Ref) -> Ref;
    pub fn LLVMGetErrorMessage(error: Ref) -> Text;

    pub fn LLVMGetTargetFromTriple(triple: Text, target: &mut Ref, error: &mut Text) -> c_int;
    pub fn LLVMCreateTargetMachine(
        target: Ref,
        triple: Text,
        cpu: Text,
        features: Text,
        level: c_int,
        relocation: c_int,
        code_model: c_int,
    ) -> Ref;
    pub fn LLVMDisposeTargetMachine(machine: Ref);
    pub fn LLVMTargetMachineEmitToMemoryBuffer(
        machine: Ref,
        module: Ref,
        file_type: c_int,
        error: &mut Text,
        buffer: &mut Ref,
    ) -> c_int;

    pub fn LLVMGetFirstFunction(module: Ref) -> Ref;
    pub fn LLVMGetNextFunction(function: Ref) -> Ref;
    pub fn LLVMAddFunction(module: Ref, name: Text, ty: Ref) -> Ref;
    pub fn LLVMGetNamedFunction(module: Ref, name: Text) -> Ref;
    pub fn LLVMGetNamedGlobal(module: Ref, name: Text) -> Ref;
    pub fn LLVMLookupIntrinsicID(name: Text, len: usize) -> c_uint;
    pub fn LLVMGetIntrinsicDeclaration(
        module: Ref,
        id: c_uint,
        types: *const Ref,
        count: usize,
    ) -> Ref;
    pub fn LLVMGetFirstGlobal(module: Ref) -> Ref;
    pub fn LLVMGetNextGlobal(global: Ref) -> Ref;
    pub fn LLVMGetFirstBasicBlock(function: Ref) -> Ref;
    pub fn LLVMGetNextBasicBlock(block: Ref) -> Ref;
    pub fn LLVMAppendBasicBlockInContext(context: Ref, function: Ref, name: Text) -> Ref;
    pub fn LLVMInsertBasicBlockInContext(context: Ref, before: Ref, name: Text) -> Ref;
    pub fn LLVMBasicBlockAsValue(block: Ref) -> Ref;
    pub fn LLVMGetNumSuccessors(terminator: Ref) -> c_uint;
    pub fn LLVMGetSuccessor(terminator: Ref, index: c_uint) -> Ref;
    pub fn LLVMGetFirstInstruction(block: Ref) -> Ref;
    pub fn LLVMGetNextInstruction(instruction: Ref) -> Ref;

    pub fn LLVMIntTypeInContext(context: Ref, bits: c_uint) -> Ref;
    pub fn LLVMVoidTypeInContext(context: Ref) -> Ref;
    pub fn LLVMVectorType(element: Ref, len: c_uint) -> Ref;
    pub fn LLVMArrayType2(element: Ref, len: u64) -> Ref;
    pub fn LLVMPointerTypeInContext(context: Ref, space: c_uint) -> Ref;
    pub fn LLVMGetTypeContext(ty: Ref) -> Ref;
    pub fn LLVMFunctionType(result: Ref, parameters: *const Ref, count: c_uint, more: c_int)
    -> Ref;
    pub fn LLVMGetReturnType(function_type: Ref) -> Ref;
    pub fn LLVMGetInlineAsm(
        ty: Ref,
        text: Text,
        text_len: usize,
        constraints: Text,
        constraints_len: usize,
        has_side_effects: c_int,
        aligns_stack: c_int,
        dialect: c_int,
        can_throw: c_int,
    ) -> Ref;
    pub fn LLVMGetUndef(ty: Ref) -> Ref;
    pub fn LLVMConstInt(ty: Ref, value: u64, sign_extend: c_int) -> Ref;
    pub fn LLVMConstReal(ty: Ref, value: f64) -> Ref;
    pub fn LLVMConstAddrSpaceCast(constant: Ref, ty: Ref) -> Ref;
    pub fn LLVMConstIntGetZExtValue(constant: Ref) -> u64;
    pub fn LLVMGetAsString(constant: Ref, len: &mut usize) -> Text;

    pub fn LLVMTypeOf(value: Ref) -> Ref;
    pub fn LLVMGetValueName2(value: Ref, len: &mut usize) -> Text;
    pub fn LLVMGetFirstUse(value: Ref) -> Ref;
    pub fn LLVMReplaceAllUsesWith(old: Ref, new: Ref);
    pub fn LLVMIsConstant(value: Ref) -> c_int;
    pub fn LLVMIsUndef(value: Ref) -> c_int;
    pub fn LLVMIsAArgument(value: Ref) -> Ref;
    pub fn LLVMIsAConstantInt(value: Ref) -> Ref;
    pub fn LLVMIsAConstantDataArray(value: Ref) -> Ref;
    pub fn LLVMIsAFunction(value: Ref) -> Ref;
    pub fn LLVMIsAInlineAsm(value: Ref) -> Ref;
    pub fn LLVMIsAGlobalVariable(value: Ref) -> Ref;
    pub fn LLVMIsAConstantExpr(value: Ref) -> Ref;
    pub fn LLVMGetConstOpcode(constant: Ref) -> c_int;
    pub fn LLVMGetAtomicRMWBinOp(atomic: Ref) -> c_int;
    pub fn LLVMIsAMemMoveInst(value: Ref) -> Ref;
    pub fn LLVMIsAMemCpyInst(value: Ref) -> Ref;

    pub fn LLVMAddGlobalInAddressSpace(module: Ref, ty: Ref, name: Text, space: c_uint) -> Ref;
    pub fn LLVMDeleteGlobal(global: Ref);
    pub fn LLVMGlobalGetValueType(global: Ref) -> Ref;
    pub fn LLVMGetInitializer(global: Ref) -> Ref;
    pub fn LLVMSetInitializer(global: Ref, value: Ref);
    pub fn LLVMGetSection(global: Ref) -> Text;
    pub fn LLVMGetAlignment(global: Ref) -> c_uint;
    pub fn LLVMSetAlignment(global: Ref, bytes: c_uint);
    pub fn LLVMGetLinkage(global: Ref) -> c_int;
    pub fn LLVMSetLinkage(global: Ref, linkage: c_int);
    pub fn LLVMIsDeclaration(global: Ref) -> c_int;
    pub fn LLVMGetFunctionCallConv(function: Ref) -> c_uint;
    pub fn LLVMGetParam(function: Ref, index: c_uint) -> Ref;

    pub fn LLVMGetInstructionOpcode(value: Ref) -> c_int;
    pub fn LLVMGetOperand(instruction: Ref, index: c_uint) -> Ref;
    pub fn LLVMSetOperand(instruction: Ref, index: c_uint, value: Ref);
    pub fn LLVMGetCalledFunctionType(call: Ref) -> Ref;
    pub fn LLVMGEPGetNoWrapFlags(pointer: Ref) -> c_uint;
    pub fn LLVMGetCalledValue(call: Ref) -> Ref;
    pub fn LLVMGetOrdering(instruction: Ref) -> c_int;
    pub fn LLVMSetOrdering(instruction: Ref, ordering: c_int);
    pub fn LLVMGetFastMathFlags(instruction: Ref) -> c_uint;
    pub fn LLVMSetFastMathFlags(instruction: Ref, flags: c_uint);
    pub fn LLVMSetVolatile(access: Ref, volatile: c_int);
    pub fn LLVMInstructionEraseFromParent(instruction: Ref);

    pub fn LLVMGetNextUse(usage: Ref) -> Ref;
    pub fn LLVMGetUser(usage: Ref) -> Ref;
    pub fn LLVMIsAInstruction(value: Ref) -> Ref;
    pub fn LLVMGetInstructionParent(instruction: Ref) -> Ref;
    pub fn LLVMGetBasicBlockParent(block: Ref) -> Ref;
    pub fn LLVMGetNumArgOperands(call: Ref) -> c_uint;
    pub fn LLVMGetInlineAsmAsmString(assembly: Ref, len: &mut usize) -> Text;

    pub fn LLVMConstStringInContext2(context: Ref, text: Text, len: usize, no_nul: c_int) -> Ref;
    pub fn LLVMConstStructInContext(
        context: Ref,
        fields: *const Ref,
        count: c_uint,
        packed: c_int,
    ) -> Ref;
    pub fn LLVMIsGlobalConstant(global: Ref) -> c_int;
    pub fn LLVMGetAllocatedType(alloca: Ref) -> Ref;
    pub fn LLVMSetGlobalConstant(global: Ref, is_constant: c_int);
    pub fn LLVMGetModuleDataLayout(module: Ref) -> Ref;
    pub fn LLVMABISizeOfType(layout: Ref, ty: Ref) -> u64;
    pub fn LLVMGetPointerAddressSpace(ty: Ref) -> c_uint;
    pub fn LLVMSetValueName2(value: Ref, name: Text, len: usize);
    pub fn LLVMSetFunctionCallConv(function: Ref, convention: c_uint);

    pub fn LLVMCountIncoming(phi: Ref) -> c_uint;
    pub fn LLVMGetIncomingValue(phi: Ref, index: c_uint) -> Ref;
    pub fn LLVMGetIncomingBlock(phi: Ref, index: c_uint) -> Ref;
    pub fn LLVMGetBasicBlockTerminator(block: Ref) -> Ref;
    pub fn LLVMIsAConstantStruct(value: Ref) -> Ref;
    pub fn LLVMGetSubprogram(function: Ref) -> Ref;
    pub fn LLVMDISubprogramGetLine(subprogram: Ref) -> c_uint;

    pub fn LLVMDILocationGetLine(location: Ref) -> c_uint;
    pub fn LLVMDILocationGetColumn(location: Ref) -> c_uint;
    pub fn LLVMInstructionGetDebugLoc(instruction: Ref) -> Ref;
    pub fn LLVMInstructionSetDebugLoc(instruction: Ref, location: Ref);
    pub fn LLVMDILocationGetInlinedAt(location: Ref) -> Ref;
    pub fn LLVMDILocationGetScope(location: Ref) -> Ref;
    pub fn LLVMDIScopeGetFile(scope: Ref) -> Ref;
    pub fn LLVMDIFileGetDirectory(file: Ref, len: &mut c_uint) -> Text;
    pub fn LLVMDIFileGetFilename(file: Ref, len: &mut c_uint) -> Text;

    pub fn LLVMMDStringInContext2(context: Ref, text: Text, len: usize) -> Ref;
    pub fn LLVMMDNodeInContext2(context: Ref, parts: *const Ref, count: usize) -> Ref;
    pub fn LLVMTemporaryMDNode(context: Ref, parts: *const Ref, count: usize) -> Ref;
    pub fn LLVMMetadataReplaceAllUsesWith(temporary: Ref, replacement: Ref);
    pub fn LLVMMetadataAsValue(context: Ref, metadata: Ref) -> Ref;
    pub fn LLVMGetMDKindIDInContext(context: Ref, name: Text, len: c_uint) -> c_uint;
    pub fn LLVMSetMetadata(instruction: Ref, kind: c_uint, node: Ref);

    pub fn LLVMGetEnumAttributeKindForName(name: Text, len: usize) -> c_uint;
    pub fn LLVMCreateEnumAttribute(context: Ref, kind: c_uint, value: u64) -> Ref;
    pub fn LLVMCreateTypeAttribute(context: Ref, kind: c_uint, ty: Ref) -> Ref;
    pub fn LLVMCreateStringAttribute(
        context: Ref,
        key: Text,
        key_len: c_uint,
        value: Text,
        value_len: c_uint,
    ) -> Ref;
    pub fn LLVMGetEnumAttributeValue(attribute: Ref) -> u64;
    pub fn LLVMAddAttributeAtIndex(function: Ref, index: c_uint, attribute: Ref);
    pub fn LLVMAddCallSiteAttribute(call: Ref, index: c_uint, attribute: Ref);
    pub fn LLVMGetEnumAttributeAtIndex(function: Ref, index: c_uint, kind: c_uint) -> Ref;
    pub fn LLVMGetCallSiteEnumAttribute(call: Ref, index: c_uint, kind: c_uint) -> Ref;
    pub fn LLVMRemoveEnumAttributeAtIndex(function: Ref, index: c_uint, kind: c_uint);
    pub fn LLVMRemoveCallSiteEnumAttribute(call: Ref, index: c_uint, kind: c_uint);

    pub fn LLVMGetTypeKind(ty: Ref) -> c_int;
    pub fn LLVMGetIntTypeWidth(ty: Ref) -> c_uint;
    pub fn LLVMConstNull(ty: Ref) -> Ref;
    pub fn LLVMIsNull(value: Ref) -> c_int;
    pub fn LLVMGetNumOperands(value: Ref) -> c_int;
    pub fn LLVMGetIndices(instruction: Ref) -> *const c_uint;
    pub fn LLVMGetVolatile(access: Ref) -> c_int;
    pub fn LLVMBuildICmp(builder: Ref, predicate: c_int, left: Ref, right: Ref, name: Text) -> Ref;
    pub fn LLVMBuildFCmp(builder: Ref, predicate: c_int, left: Ref, right: Ref, name: Text) -> Ref;
    pub fn LLVMBuildZExt(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildBitCast(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;

    pub fn LLVMCreateBuilderInContext(context: Ref) -> Ref;
    pub fn LLVMDisposeBuilder(builder: Ref);
    pub fn LLVMPositionBuilderBefore(builder: Ref, instruction: Ref);
    pub fn LLVMPositionBuilderAtEnd(builder: Ref, block: Ref);
    pub fn LLVMInstructionRemoveFromParent(instruction: Ref);
    pub fn LLVMInsertIntoBuilder(builder: Ref, instruction: Ref);
    pub fn LLVMBuildBr(builder: Ref, block: Ref) -> Ref;
    pub fn LLVMBuildRet(builder: Ref, value: Ref) -> Ref;
    pub fn LLVMBuildFMul(builder: Ref, left: Ref, right: Ref, name: Text) -> Ref;
    pub fn LLVMBuildNeg(builder: Ref, value: Ref, name: Text) -> Ref;
    pub fn LLVMBuildFreeze(builder: Ref, value: Ref, name: Text) -> Ref;
    pub fn LLVMBuildAddrSpaceCast(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildIntToPtr(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildPtrToInt(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildFence(builder: Ref, ordering: c_int, single_thread: c_int, name: Text) -> Ref;
    pub fn LLVMBuildGEP2(
        builder: Ref,
        ty: Ref,
        pointer: Ref,
        indices: *const Ref,
        count: c_uint,
        name: Text,
    ) -> Ref;
    pub fn LLVMBuildCall2(
        builder: Ref,
        ty: Ref,
        function: Ref,
        arguments: *const Ref,
        count: c_uint,
        name: Text,
    ) -> Ref;
    pub fn LLVMBuildLoad2(builder: Ref, ty: Ref, pointer: Ref, name: *const c_char) -> Ref;
    pub fn LLVMAddIncoming(phi: Ref, values: *const Ref, blocks: *const Ref, count: c_uint);
    pub fn LLVMGetInsertBlock(builder: Ref) -> Ref;
    pub fn LLVMInstructionClone(instruction: Ref) -> Ref;
    pub fn LLVMBuildPhi(builder: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildCondBr(builder: Ref, condition: Ref, if_true: Ref, if_false: Ref) -> Ref;
    pub fn LLVMBuildSelect(builder: Ref, condition: Ref, yes: Ref, no: Ref, name: Text) -> Ref;
    pub fn LLVMBuildBinOp(builder: Ref, opcode: c_int, left: Ref, right: Ref, name: Text) -> Ref;
    pub fn LLVMGetICmpPredicate(comparison: Ref) -> c_int;
    pub fn LLVMSetTailCall(call: Ref, is_tail_call: c_int);
    pub fn LLVMGetIsDisjoint(instruction: Ref) -> c_int;
    pub fn LLVMConstIntGetSExtValue(constant: Ref) -> i64;
    pub fn LLVMGetInlineAsmHasSideEffects(assembly: Ref) -> c_int;
    pub fn LLVMGetInlineAsmConstraintString(assembly: Ref, len: &mut usize) -> Text;
    pub fn LLVMBuildTrunc(builder: Ref, value: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMStoreSizeOfType(layout: Ref, ty: Ref) -> u64;
    pub fn LLVMGetGEPSourceElementType(pointer: Ref) -> Ref;
    pub fn LLVMIsAMemIntrinsic(value: Ref) -> Ref;
    pub fn LLVMGetVectorSize(ty: Ref) -> c_uint;
    pub fn LLVMBuildAlloca(builder: Ref, ty: Ref, name: Text) -> Ref;
    pub fn LLVMBuildExtractValue(builder: Ref, whole: Ref, index: c_uint, name: Text) -> Ref;
    pub fn LLVMBuildExtractElement(builder: Ref, vector: Ref, index: Ref, name: Text) -> Ref;
    pub fn LLVMBuildInsertElement(builder: Ref, vector: Ref, new: Ref, at: Ref, name: Text) -> Ref;
    pub fn LLVMBuildStore(builder: Ref, value: Ref, pointer: Ref) -> Ref;
    pub fn LLVMBuildMemCpy(
        builder: Ref,
        to: Ref,
        to_align: c_uint,
        from: Ref,
        from_align: c_uint,
        size: Ref,
    ) -> Ref;
}

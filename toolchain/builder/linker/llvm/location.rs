//! Places in the source.

use super::*;

#[derive(Clone, Copy)]
pub struct Location(Ref);

impl Location {
    fn new(handle: Ref) -> Option<Self> {
        (!handle.is_null()).then_some(Self(handle))
    }

    /// The call that was inlined to bring this place into its function.
    pub fn caller(self) -> Option<Self> {
        Self::new(llvm!(LLVMDILocationGetInlinedAt(self.0)))
    }

    pub fn line(self) -> u32 {
        llvm!(LLVMDILocationGetLine(self.0))
    }

    pub fn column(self) -> u32 {
        llvm!(LLVMDILocationGetColumn(self.0))
    }

    pub fn file(self) -> String {
        file_of(llvm!(LLVMDILocationGetScope(self.0)))
    }
}

pub(super) fn file_of(scope: Ref) -> String {
    let (file, mut len) = (llvm!(LLVMDIScopeGetFile(scope)), 0);
    let directory = owned_bytes(llvm!(LLVMDIFileGetDirectory(file, &mut len)), len as usize);
    let name = owned_bytes(llvm!(LLVMDIFileGetFilename(file, &mut len)), len as usize);
    std::path::Path::new(&directory).join(name).to_string_lossy().into()
}

impl Value {
    pub fn location(self) -> Option<Location> {
        Location::new(llvm!(LLVMInstructionGetDebugLoc(self.0)))
    }

    pub fn copy_location(self, from: Self) {
        from.location().into_iter().for_each(|location| self.set_location(location));
    }

    pub fn set_location(self, location: Location) {
        llvm!(LLVMInstructionSetDebugLoc(self.0, location.0));
    }
}

//! Finds the source lines and the statics of a library that was compiled for the race detector.

use addr2line::{Context, gimli};
use object::{Object, ObjectSection, ObjectSymbol};

type Elf<'a> = object::read::elf::ElfFile64<'a>;

/// The file, line and column in the kernel's own crate that is innermost in a call stack. `stack`
/// has its return addresses, innermost first, and `library` is the bytes of the shared library.
pub fn source_line(library: &[u8], stack: &[usize]) -> Option<(String, u32, u32)> {
    let elf = Elf::parse(library).ok()?;
    let section = |id: gimli::SectionId| {
        let data = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| gimli::EndianSlice::new(data, gimli::LittleEndian))
    };
    let context = Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()?;
    stack.iter().find_map(|&return_address| {
        // The call is the instruction before. It has a frame for each function that was inlined.
        let mut frames = context.find_frames(return_address as u64 - 1).skip_all_loads().ok()?;
        std::iter::from_fn(|| frames.next().ok()?).find_map(|frame| {
            let place = frame.location?;
            // rustc is given the kernel crate's files by relative names, and no others.
            let file = place.file.filter(|file| !file.starts_with('/'))?;
            Some((file.trim_start_matches("./").into(), place.line?, place.column.unwrap_or(1)))
        })
    })
}

/// The path, without its crate, of the static that has the byte at `address`, and the byte's offset
/// in it.
pub fn static_at(library: &[u8], address: usize) -> Option<(String, usize)> {
    let elf = Elf::parse(library).ok()?;
    elf.symbols().find_map(|symbol| {
        let offset = (address as u64).checked_sub(symbol.address())?;
        let name = symbol.name().ok().filter(|_| offset < symbol.size())?;
        let path = addr2line::demangle_auto(name.into(), Some(gimli::DW_LANG_Rust));
        Some((path.split_once("::").map_or(&*path, |(_, rest)| rest).into(), offset as usize))
    })
}

//! Fences, shared memory and vector accesses.

use core::arch::asm;
use core::mem::MaybeUninit;
use core::simd::Simd;

use crate::block::Scratch;
use crate::{Aligned, Plain, vector};

// The builder's link step defines these.
unsafe extern "C" {
    static mut FERROKERN_DYNAMIC_SHARED: u8;
    safe fn ferrokern_shared_address(pointer: *const u8) -> u32;
}

#[inline(always)]
pub fn block_fence() {
    // SAFETY: a fence only orders accesses.
    unsafe { ptx!("fence.acq_rel.cta;") }
}

#[inline(always)]
pub fn device_fence() {
    // SAFETY: a fence only orders accesses.
    unsafe { ptx!("fence.acq_rel.gpu;") }
}

#[inline(always)]
pub fn dynamic_shared() -> *mut u8 {
    &raw mut FERROKERN_DYNAMIC_SHARED
}

#[inline(always)]
pub fn dynamic_shared_bytes() -> u32 {
    let bytes;
    // SAFETY: reads a special register.
    unsafe {
        asm!("mov.u32 {}, %dynamic_smem_size;", out(reg32) bytes, options(pure, nomem, nostack));
    }
    bytes
}

#[inline(always)]
pub fn block_scratch() -> *mut Scratch {
    #[crate::address_space(shared)]
    static mut SCRATCH: MaybeUninit<Scratch> = MaybeUninit::uninit();
    (&raw mut SCRATCH).cast()
}

/// Converts a generic pointer to the 32-bit shared-memory address that PTX instructions take.
#[inline(always)]
pub fn shared_address<T>(pointer: *const T) -> u32 {
    ferrokern_shared_address(pointer.cast())
}

/// Copies a `V` with the widest loads and stores that its size allows.
///
/// # Safety
/// `from` must be readable and `to` writable for a `V`, and the two must not overlap. Both must
/// have the [`alignment`](crate::vector::alignment) of that size.
#[inline(always)]
pub unsafe fn copy_vector<V>(from: *const V, to: *mut V) {
    /// # Safety
    /// The pointers must be valid for a `V` and aligned for a `Word`, whose size must divide that
    /// of `V`.
    #[inline(always)]
    unsafe fn copy_words<V, Word>(from: *const V, to: *mut V) {
        for i in 0..size_of::<V>() / size_of::<Word>() {
            // SAFETY: word `i` is inside the `V` and aligned. It is copied as `MaybeUninit`,
            // because it may be padding.
            unsafe {
                to.cast::<MaybeUninit<Word>>()
                    .add(i)
                    .write(from.cast::<MaybeUninit<Word>>().add(i).read())
            };
        }
    }
    // LLVM keeps a `Simd` access whole, but may split an array's.
    // SAFETY: each arm's word divides the size of `V`. The caller guarantees that the pointers are
    // valid and aligned for that word.
    unsafe {
        match size_of::<V>().trailing_zeros() {
            0 => copy_words::<V, u8>(from, to),
            1 => copy_words::<V, u16>(from, to),
            2 => copy_words::<V, u32>(from, to),
            3 => copy_words::<V, Simd<u32, 2>>(from, to),
            _ => copy_words::<V, Simd<u32, 4>>(from, to),
        }
    }
}

/// A vector if `condition` holds and it is aligned, and zeros if not. This is no branch, and the link
/// step merges two such loads from the same place in an input.
///
/// `offset` stands for the low bits of the address. The assembly tests it, so that a load looks the same
/// whether or not the compiler knows the answer, and ptxas then tests it once for all loads.
///
/// With `IN_PARTS`, a vector of a multiple of 16 bytes is also loaded if `offset` is 8, 4 or 2. It then takes
/// two, four or five loads for each 16 bytes.
///
/// # Safety
/// If `condition` holds, `source` must be readable for `N` elements. It must be aligned to the lowest set bit
/// of `offset | 16`, and if that bit is 2, it must not be aligned to 4.
#[inline(always)]
pub unsafe fn load_if<T: Plain, const N: usize, const IN_PARTS: bool>(
    source: *const T,
    offset: u32,
    condition: bool,
) -> [T; N] {
    let mut values = Aligned(MaybeUninit::<[T; N]>::zeroed());
    // SAFETY: memory is read only if `condition` holds, when the caller guarantees the vector, and in parts
    // for which `offset` shows it to be aligned. `values` is aligned to 16 bytes, and any bits are a valid `Plain`.
    unsafe {
        if !size_of::<[T; N]>().is_multiple_of(16) {
            let is_aligned = offset.is_multiple_of(vector::alignment(size_of::<[T; N]>()) as u32);
            return if condition & is_aligned {
                vector::load(source)
            } else {
                values.0.assume_init()
            };
        }
        for piece in 0..size_of::<[T; N]>() / 16 {
            let (a, b, c, d): (u32, u32, u32, u32);
            macro_rules! load_if {
                ($($parts:literal),*) => {
                    asm!(
                        "{{ .reg .pred p, wanted; .reg .b32 low; and.b32 low, {5}, 15; setp.ne.b32 wanted, {6}, 0; \
                         mov.b32 {0}, 0; mov.b32 {1}, 0; mov.b32 {2}, 0; mov.b32 {3}, 0;",
                        "setp.eq.b32 p, low, 0; and.pred p, p, wanted; @p ld.v4.b32 {{{0}, {1}, {2}, {3}}}, [{4}];",
                        $($parts,)*
                        "}} // load_if",
                        out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d,
                        in(reg64) source.wrapping_byte_add(16 * piece), in(reg32) offset,
                        in(reg32) u32::from(condition),
                        options(pure, readonly, nostack),
                    )
                };
            }
            if IN_PARTS {
                load_if!(
                    "setp.eq.b32 p, low, 8; and.pred p, p, wanted; \
                     @p ld.v2.b32 {{{0}, {1}}}, [{4}]; @p ld.v2.b32 {{{2}, {3}}}, [{4}+8];",
                    "setp.eq.b32 p, low, 4; and.pred p, p, wanted; @p ld.b32 {0}, [{4}]; \
                     @p ld.b32 {1}, [{4}+4]; @p ld.b32 {2}, [{4}+8]; @p ld.b32 {3}, [{4}+12];",
                    "setp.eq.b32 p, low, 2; and.pred p, p, wanted; @p ld.u16 low, [{4}]; \
                     @p ld.b32 {0}, [{4}+2]; @p ld.b32 {1}, [{4}+6]; @p ld.b32 {2}, [{4}+10]; \
                     @p ld.u16 {3}, [{4}+14]; @p prmt.b32 {3}, {2}, {3}, 0x5432; \
                     @p prmt.b32 {2}, {1}, {2}, 0x5432; @p prmt.b32 {1}, {0}, {1}, 0x5432; \
                     @p prmt.b32 {0}, low, {0}, 0x5410;"
                );
            } else {
                load_if!();
            }
            let mut words = [a, b, c, d];
            // This hides that another pass has the same words. LLVM would otherwise keep all that it has
            // computed from them, such as twice as many registers of widened values.
            for word in &mut words {
                asm!("// {}", inout(reg32) * word, options(nomem, nostack));
            }
            values.0.as_mut_ptr().cast::<[u32; 4]>().add(piece).write(words);
        }
        values.0.assume_init()
    }
}

//! The primitives as PTX.

use core::arch::{asm, nvptx};
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::simd::Simd;
use core::sync::atomic::{AtomicU16, Ordering};

use super::Shuffle;
use crate::block::Scratch;
use crate::{Aligned, Dim3, Plain, bf16, f16, vector};

// The builder's link step defines these.
unsafe extern "C" {
    pub safe static FERROKERN_ARCH: u32;
    static mut FERROKERN_DYNAMIC_SHARED: u8;
    safe fn ferrokern_shared_address(pointer: *const u8) -> u32;
    safe fn ferrokern_not_null(pointer: *const u8) -> MaybeUninit<*const u8>;
    safe fn ferrokern_is_usual(condition: bool) -> bool;
    safe fn ferrokern_lanes() -> usize;
    safe fn ferrokern_next_item(position: usize, lanes: usize, skip: usize, end: usize) -> usize;
}

macro_rules! special_registers {
    ($($name:ident: $x:ident, $y:ident, $z:ident;)*) => {$(
        #[inline(always)]
        pub fn $name() -> Dim3 {
            // SAFETY: reading a special register has no precondition.
            unsafe { Dim3::new(nvptx::$x(), nvptx::$y(), nvptx::$z()) }
        }
    )*};
}

special_registers! {
    thread_idx: _thread_idx_x, _thread_idx_y, _thread_idx_z;
    block_idx: _block_idx_x, _block_idx_y, _block_idx_z;
    block_dim: _block_dim_x, _block_dim_y, _block_dim_z;
    grid_dim: _grid_dim_x, _grid_dim_y, _grid_dim_z;
}

#[inline(always)]
pub fn lane_id() -> u32 {
    let lane;
    // SAFETY: reads a special register.
    unsafe { asm!("mov.u32 {}, %laneid;", out(reg32) lane, options(pure, nomem, nostack)) };
    lane
}

#[inline(always)]
pub fn barrier() {
    // SAFETY: a barrier that some threads skip can hang the block, but touches no memory.
    unsafe { nvptx::_syncthreads() }
}

/// A barrier that says whether all of the block's `threads` have come to it, rather than exited. It may
/// say no even then, and says the same to each.
#[inline(always)]
pub fn barrier_with_all(threads: u32) -> bool {
    let arrived: u32;
    // SAFETY: a barrier that some threads skip can hang the block, but touches no memory.
    unsafe {
        ptx!("{{ .reg .pred p; setp.eq.u32 p, 0, 0; barrier.red.popc.u32 {}, 0, p; }}", out(reg32) arrived);
    }
    arrived == threads
}

/// Whether all 32 lanes are running this call together. It may say no even then.
#[inline(always)]
pub fn is_converged() -> bool {
    active_lanes() == u32::MAX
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

#[inline(always)]
pub fn sync_warp(mask: u32) {
    // SAFETY: a warp barrier that some lanes skip can hang the warp, but accesses no memory.
    unsafe { ptx!("bar.warp.sync {};", in(reg32) mask) }
}

#[inline(always)]
pub fn active_lanes() -> u32 {
    let lanes;
    // SAFETY: touches registers only.
    unsafe { ptx!("activemask.b32 {};", out(reg32) lanes) };
    lanes
}

#[inline(always)]
pub fn ballot(mask: u32, predicate: bool) -> u32 {
    let votes;
    // SAFETY: touches registers only.
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.b32 p, {}, 0; vote.sync.ballot.b32 {}, p, {}; }}",
            in(reg32) u32::from(predicate), out(reg32) votes, in(reg32) mask,
            options(nostack),
        );
    }
    votes
}

/// Reads `value` from another lane of this lane's group of `width` lanes. If the source lane is
/// outside the group, returns the caller's own value and `false`.
#[inline(always)]
pub fn shuffle<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    const WORDS: usize = 16;
    const { assert!(size_of::<T>() <= 4 * WORDS, "a shuffle moves at most 64 bytes") };
    let last_lane = if matches!(how, Shuffle::Up) { 0 } else { 31 };
    let bounds = (32u32.wrapping_sub(width) << 8) | last_lane;
    let mut words = [MaybeUninit::<u32>::uninit(); WORDS];
    let mut in_range = 1u32;
    macro_rules! shfl {
        ($mode:literal, $word:ident) => {
            asm!(
                "{{ .reg .pred p;",
                concat!("shfl.sync.", $mode, ".b32 {0}|p, {0}, {1}, {2}, {3};"),
                "selp.u32 {4}, 1, 0, p; }}",
                inout(reg32) *$word, in(reg32) by, in(reg32) bounds, in(reg32) mask,
                out(reg32) in_range,
                options(nostack),
            )
        };
    }
    // SAFETY: `words` is large enough for a `T`, and whatever bits arrive are a valid one.
    unsafe {
        words.as_mut_ptr().cast::<T>().write_unaligned(value);
        for word in &mut words[..size_of::<T>().div_ceil(4)] {
            match how {
                Shuffle::Index => shfl!("idx", word),
                Shuffle::Up => shfl!("up", word),
                Shuffle::Down => shfl!("down", word),
                Shuffle::Xor => shfl!("bfly", word),
            }
        }
        (words.as_ptr().cast::<T>().read_unaligned(), in_range != 0)
    }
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
/// `aligned_like` is an address a whole number of vectors away. The assembly tests it, so that a load looks
/// the same whether or not the compiler knows the answer, and ptxas then tests it once for all loads.
///
/// # Safety
/// If `condition` holds, `source` must be readable for `N` elements.
#[inline(always)]
pub unsafe fn load_if<T: Plain, const N: usize>(
    source: *const T,
    aligned_like: *const T,
    condition: bool,
) -> [T; N] {
    let mut values = Aligned(MaybeUninit::<[T; N]>::zeroed());
    // SAFETY: memory is read only if `condition` holds, when the caller guarantees the vector, and if it is
    // aligned. `values` is aligned to 16 bytes, and any bits are a valid `Plain`.
    unsafe {
        if !size_of::<[T; N]>().is_multiple_of(16) {
            let condition = condition & vector::is_aligned::<T, N>(aligned_like);
            return if condition { vector::load(source) } else { values.0.assume_init() };
        }
        for piece in 0..size_of::<[T; N]>() / 16 {
            let (a, b, c, d): (u32, u32, u32, u32);
            asm!(
                "{{ .reg .pred p, q; .reg .b32 low; and.b32 low, {5}, 15; setp.eq.b32 q, low, 0; \
                 setp.ne.and.b32 p, {6}, 0, q; mov.b32 {0}, 0; mov.b32 {1}, 0; mov.b32 {2}, 0; mov.b32 {3}, 0;",
                "@p ld.v4.b32 {{{0}, {1}, {2}, {3}}}, [{4}];",
                "}} // load_if",
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d,
                in(reg64) source.wrapping_byte_add(16 * piece), in(reg32) aligned_like.addr() as u32,
                in(reg32) u32::from(condition),
                options(pure, readonly, nostack),
            );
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

/// At the start of a loop's body, keeps ptxas from unrolling it, which would cost registers.
#[inline(always)]
pub fn keep_rolled() {
    // SAFETY: the assembly is only a hint.
    unsafe { asm!(".pragma \"nounroll\";", options(nomem, nostack)) }
}

/// Runs the scalar fallback of a vectorised access between two compiler barriers. Without them,
/// LLVM would merge the two branches and keep only the scalar accesses.
#[inline(always)]
pub fn scalar_fallback<T>(access: impl FnOnce() -> T) -> T {
    // SAFETY: the assembly is only a comment.
    let compiler_barrier = || unsafe { ptx!("// set apart") };
    compiler_barrier();
    let value = access();
    compiler_barrier();
    value
}

/// Chooses a fast path that is valid only if `condition` holds. It may return false even then.
///
/// If `condition` follows from the kernel's parameters and the sizes of its block and grid, the link
/// step compiles the kernel twice, and each version has only one of the paths. A single condition
/// that fails sends the whole launch to the general version. Any other condition counts as false.
#[inline(always)]
pub fn is_usual(condition: bool) -> bool {
    ferrokern_is_usual(condition)
}

/// How many consecutive items of an output a thread should get. It is a power of two up to 16, and the
/// same in every call during one launch.
#[inline(always)]
pub fn lanes() -> usize {
    ferrokern_lanes()
}

/// `position + 1`, plus `skip` if that is a multiple of `lanes`. The link step finds a loop over items
/// by this call, and learns from it where the loop ends.
#[inline(always)]
pub fn next_item(position: usize, lanes: usize, skip: usize, end: usize) -> usize {
    ferrokern_next_item(position, lanes, skip, end)
}

/// `condition.then_some(pointer)`, in such a way that matching on the result tests only `condition`.
///
/// # Safety
/// If `condition` holds, `pointer` must not be null.
#[inline(always)]
pub unsafe fn pointer_if<T>(condition: bool, pointer: *const T) -> Option<NonNull<T>> {
    let (pointer, null) = (ferrokern_not_null(pointer.cast()), MaybeUninit::zeroed());
    // SAFETY: the link step's marker returns its argument unless that is null, and a null pointer
    // has the layout of `None`.
    unsafe { core::mem::transmute(core::hint::select_unpredictable(condition, pointer, null)) }
}

/// An instruction without side effects, whose operands and result are in registers.
macro_rules! compute {
    ($instruction:literal, $class:ident $(, $input:ident($value:expr))*) => {{
        let result;
        // SAFETY: touches registers only.
        unsafe {
            asm!($instruction, out($class) result, $(in($input) $value,)*
                 options(pure, nomem, nostack));
        }
        result
    }};
}

/// `count * stride`, where `is_short` promises that both fit an `i32`.
///
/// ptxas fuses the short form with its addition to an address. LLVM would turn a plain multiplication
/// into 64-bit selections, or keep it in two registers throughout a loop.
#[inline(always)]
pub fn scale(count: isize, stride: isize, is_short: bool) -> isize {
    let short =
        compute!("mul.wide.s32 {}, {}, {};", reg64, reg32(count as i32), reg32(stride as i32));
    core::hint::select_unpredictable(is_short, short, count.wrapping_mul(stride))
}

/// The smaller number, in one instruction. LLVM needs two or three if one of them is the constant 1.
#[inline(always)]
pub fn minimum(a: u32, b: u32) -> u32 {
    compute!("min.u32 {}, {}, {};", reg32, reg32(a), reg32(b))
}

/// The low and the high word of `a * b`, in one instruction.
#[inline(always)]
pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    // LLVM would keep a chain of products in 64 bits, for which ptxas adds an instruction to each. This
    // copy hides where `a` comes from. Unlike inline PTX, it can sink below a bounds check, so that the
    // load after that check overlaps the arithmetic.
    unsafe extern "C" {
        #[link_name = "llvm.nvvm.move.i32"]
        safe fn copy(value: u32) -> u32;
    }
    copy(a).carrying_mul(b, 0).into()
}

/// `value` rounded down, and rounded up.
#[inline(always)]
pub fn neighbours_of_i64(value: i64) -> [f32; 2] {
    let below = compute!("cvt.rm.f32.s64 {}, {};", reg32, reg64(value));
    [below, compute!("cvt.rp.f32.s64 {}, {};", reg32, reg64(value))]
}

/// `value` rounded down, and rounded up.
#[inline(always)]
pub fn neighbours_of_u64(value: u64) -> [f32; 2] {
    let below = compute!("cvt.rm.f32.u64 {}, {};", reg32, reg64(value));
    [below, compute!("cvt.rp.f32.u64 {}, {};", reg32, reg64(value))]
}

// Kernels are compiled for sm_75, so that one PTX serves every GPU. Where a later one has a better
// instruction, that follows as a comment, and the loader puts it in. See `ferrokern_abi::ptxas`.

/// The larger value, or a NaN if either is one.
#[inline(always)]
pub fn maximum_f32(a: f32, b: f32) -> f32 {
    compute!(
        "{{ .reg .pred p; .reg .b32 t; setp.nan.f32 p, {1}, {2}; max.f32 t, {1}, {2}; \
         selp.b32 {0}, 0x7fffffff, t, p; }} //from sm_80: max.NaN.f32 {0}, {1}, {2};",
        reg32,
        reg32(a),
        reg32(b)
    )
}

#[inline(always)]
pub fn f16_to_f32(value: f16) -> f32 {
    compute!("cvt.f32.f16 {}, {};", reg32, reg16(value.to_bits()))
}

/// Converting a pair has four times the throughput of converting one value. The link step joins two of
/// these into one, if their results end up side by side.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> f16 {
    f16::from_bits(f16_pair(value, 0.0) as u16)
}

#[inline(always)]
pub fn f32_to_bf16(value: f32) -> bf16 {
    bf16::from_bits(bf16_pair(value, 0.0) as u16)
}

#[inline(always)]
pub fn f16_pair(low: f32, high: f32) -> u32 {
    compute!(
        "{{ .reg .b16 l, h; cvt.rn.f16.f32 l, {1}; cvt.rn.f16.f32 h, {2}; mov.b32 {0}, {{l, h}}; }} \
         //from sm_80: cvt.rn.f16x2.f32 {0}, {2}, {1};",
        reg32,
        reg32(low),
        reg32(high)
    )
}

/// Turing rounds by adding just under half of the last place, and one more if that place is odd.
#[inline(always)]
pub fn bf16_pair(low: f32, high: f32) -> u32 {
    compute!(
        "{{ .reg .pred p; .reg .b32 l, h; \
         bfe.u32 l, {1}, 16, 1; add.u32 l, l, {1}; add.u32 l, l, 0x7fff; \
         setp.nan.f32 p, {1}, {1}; selp.b32 l, 0x7fffffff, l, p; \
         bfe.u32 h, {2}, 16, 1; add.u32 h, h, {2}; add.u32 h, h, 0x7fff; \
         setp.nan.f32 p, {2}, {2}; selp.b32 h, 0x7fffffff, h, p; \
         prmt.b32 {0}, l, h, 0x7632; }} //from sm_80: cvt.rn.bf16x2.f32 {0}, {2}, {1};",
        reg32,
        reg32(low),
        reg32(high)
    )
}

/// Replaces the value with what `change` makes of it, and returns the old one. The order is relaxed.
#[inline(always)]
pub fn update_u16(cell: &AtomicU16, change: impl Fn(u16) -> u16) -> u16 {
    let mut expected = cell.load(Ordering::Relaxed);
    loop {
        let found: u16;
        // SAFETY: the instruction is atomic, and accesses only the two bytes of `cell`.
        unsafe {
            ptx!("atom.cas.b16 {}, [{}], {}, {};", out(reg16) found, in(reg64) cell.as_ptr(),
                 in(reg16) expected, in(reg16) change(expected));
        }
        if found == expected {
            return found;
        }
        expected = found;
    }
}

#[inline(always)]
pub fn add_f16(place: *mut f16, value: f16) -> f16 {
    let old;
    // SAFETY: the only caller is `AtomicF16`, which owns `place`.
    unsafe {
        ptx!("atom.add.noftz.f16 {}, [{}], {};", out(reg16) old, in(reg64) place,
             in(reg16) value.to_bits());
    }
    f16::from_bits(old)
}

#[inline(always)]
pub fn add_bf16(place: *mut bf16, value: bf16) -> bf16 {
    if FERROKERN_ARCH < 90 {
        return super::add_in_a_loop(place, value);
    }
    let old;
    // SAFETY: the only caller is `AtomicBF16`, which owns `place`.
    unsafe {
        ptx!("atom.add.noftz.bf16 {}, [{}], {};", out(reg16) old, in(reg64) place,
             in(reg16) value.to_bits());
    }
    bf16::from_bits(old)
}

#[inline(always)]
pub fn add_f32(place: *mut f32, value: f32) -> f32 {
    let old;
    // SAFETY: the only caller is `AtomicF32`, which owns `place`.
    unsafe { ptx!("atom.add.f32 {}, [{}], {};", out(reg32) old, in(reg64) place, in(reg32) value) };
    old
}

#[inline(always)]
pub fn add_f64(place: *mut f64, value: f64) -> f64 {
    let old;
    // SAFETY: the only caller is `AtomicF64`, which owns `place`.
    unsafe { ptx!("atom.add.f64 {}, [{}], {};", out(reg64) old, in(reg64) place, in(reg64) value) };
    old
}

macro_rules! approximations {
    ($($name:ident($($input:ident),*) = $instruction:literal;)*) => {$(
        #[inline(always)]
        pub fn $name($($input: f32),*) -> f32 {
            compute!($instruction, reg32 $(, reg32($input))*)
        }
    )*};
}

approximations! {
    fast_exp2(x) = "ex2.approx.ftz.f32 {}, {};";
    fast_log2(x) = "lg2.approx.ftz.f32 {}, {};";
    fast_sin(x) = "sin.approx.ftz.f32 {}, {};";
    fast_cos(x) = "cos.approx.ftz.f32 {}, {};";
    fast_rsqrt(x) = "rsqrt.approx.ftz.f32 {}, {};";
    fast_div(a, b) = "div.approx.ftz.f32 {}, {}, {};";
    fast_reciprocal(x) = "rcp.approx.ftz.f32 {}, {};";
    saturating_mul_add(a, b, c) = "fma.rn.sat.f32 {}, {}, {}, {};";
}

unsafe extern "C" {
    /// `rsqrt.approx.f32`. It is LLVM's intrinsic and not assembly, so that the link step can find it.
    #[link_name = "llvm.nvvm.rsqrt.approx.f"]
    pub safe fn approximate_rsqrt(x: f32) -> f32;
}

/// `1 / √x` to about 20 bits, with a low word of zero.
#[inline(always)]
pub fn rough_rsqrt(x: f64) -> f64 {
    compute!("rsqrt.approx.ftz.f64 {}, {};", reg64, reg64(x))
}

#[inline(always)]
pub fn fast_exp(x: f32) -> f32 {
    fast_exp2(x * core::f32::consts::LOG2_E)
}

#[inline(always)]
pub fn fast_ln(x: f32) -> f32 {
    fast_log2(x) * core::f32::consts::LN_2
}

/// `a * b + c`, fused or not, whichever is faster on the platform. Use it where either rounding is
/// acceptable.
#[inline(always)]
pub fn quick_mul_add(a: f32, b: f32, c: f32) -> f32 {
    fmaf32(a, b, c)
}

/// Runs `work`. Every GPU has FMA.
#[inline(always)]
pub fn with_fma<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub use core::intrinsics::{
    ceilf32, ceilf64, floorf32, floorf64, fmaf32, fmaf64, round_ties_even_f32, round_ties_even_f64,
    sqrtf32, sqrtf64, truncf32, truncf64,
};

//! The primitives as calls to the simulator.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering, fence};
use std::boxed::Box;

use ferrokern_abi::hopper::{Instruction, Request, SharedMemory};
use ferrokern_abi::sim::{BlockScratch, Runtime, Site, Thread};

use super::Shuffle;
use crate::ampere::PENDING_COPIES;
use crate::block::Scratch;
use crate::{Dim3, Plain, bf16, f16};

#[derive(Clone, Copy)]
pub struct Running {
    pub runtime: &'static Runtime,
    pub thread: Thread,
    /// The pages of shared memory that its tiles take.
    pub tile_pages: u128,
}

std::thread_local! {
    /// The simulated thread that this operating-system thread is running now.
    pub static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

/// The panic payload that unwinds a thread when another thread has made the launch fail.
pub struct Abandoned;

#[inline]
fn running() -> Running {
    RUNNING.get().expect("this function works only inside a kernel that was launched")
}

/// Calls a function of the simulator that may run other threads, and then restores this thread's
/// state.
fn wait(call: impl FnOnce(&Runtime) -> bool) {
    let this = running();
    let copies = PENDING_COPIES.take();
    let proceed = call(this.runtime);
    RUNNING.set(Some(this));
    PENDING_COPIES.set(copies);
    if !proceed {
        std::panic::resume_unwind(Box::new(Abandoned));
    }
}

pub fn site(location: &Location<'_>) -> Site {
    let file = location.file();
    Site {
        file: file.as_ptr(),
        file_len: file.len(),
        line: location.line(),
        column: location.column(),
    }
}

/// The number of the architecture that is simulated, such as 90.
#[inline]
pub fn arch() -> u32 {
    running().thread.arch
}

/// Panics unless the simulated architecture is at least number `first`.
#[track_caller]
pub fn require_arch(first: u32) {
    let arch = arch();
    assert!(arch >= first, "this instruction needs sm_{first}, and the simulated GPU is sm_{arch}");
}

/// Has the simulator run one of Hopper's instructions. Returns false if it is a wait that has failed.
///
/// # Safety
/// `sums` must point at the instruction's accumulators if it has any, and its pointers must be valid.
#[inline]
#[track_caller]
pub unsafe fn execute(instruction: Instruction, sums: *mut u32) -> bool {
    #[cfg(ferrokern_loaded)]
    crate::entry::traced::report_instruction();
    // SAFETY: the caller guarantees the pointers.
    unsafe { request(instruction, sums) }
}

/// The part of [`execute`] that need not be compiled with each kernel.
#[inline(never)]
#[track_caller]
unsafe fn request(instruction: Instruction, sums: *mut u32) -> bool {
    require_arch(instruction.first_arch());
    let mut request = Request { instruction, site: site(Location::caller()), has_failed: false };
    // SAFETY: the simulator is running this thread, and the caller guarantees the pointers.
    wait(|runtime| unsafe { (runtime.hopper)(&mut request, sums) });
    !request.has_failed
}

#[inline]
#[track_caller]
pub fn shared_address<T>(pointer: *const T) -> u32 {
    address_in_block(pointer.cast())
}

#[inline(never)]
#[track_caller]
fn address_in_block(pointer: *const u8) -> u32 {
    let Thread { shared, shared_bytes, .. } = running().thread;
    let memory = SharedMemory::new(shared, shared_bytes, crate::entry::shared_statics());
    memory.address_of(pointer).expect("this address is not in the block's shared memory")
}

#[inline]
pub fn thread_idx() -> Dim3 {
    running().thread.thread_idx
}

#[inline]
pub fn block_idx() -> Dim3 {
    running().thread.block_idx
}

#[inline]
pub fn block_dim() -> Dim3 {
    running().thread.block_dim
}

#[inline]
pub fn grid_dim() -> Dim3 {
    running().thread.grid_dim
}

#[inline]
pub fn lane_id() -> u32 {
    (block_dim().rank_of(thread_idx()) % 32) as u32
}

#[track_caller]
pub fn barrier() {
    let site = site(Location::caller());
    // SAFETY: the simulator is running this thread, and `site` points at a static string.
    wait(|runtime| unsafe { (runtime.barrier)(&site) });
}

#[track_caller]
pub fn barrier_with_all(_threads: u32) -> bool {
    barrier();
    false
}

pub fn is_converged() -> bool {
    false
}

/// Lets other threads run.
pub fn spin() {
    // SAFETY: the simulator is running this thread.
    wait(|runtime| unsafe { (runtime.spin)() });
}

/// A block's threads all run on one system thread, so only the compiler could reorder their accesses.
#[inline]
pub fn block_fence() {
    core::sync::atomic::compiler_fence(Ordering::AcqRel);
    #[cfg(ferrokern_loaded)]
    crate::entry::traced::report_block_fence();
}

#[inline]
pub fn device_fence() {
    fence(Ordering::AcqRel);
}

#[inline]
pub fn dynamic_shared() -> *mut u8 {
    running().thread.shared
}

#[inline]
pub fn dynamic_shared_bytes() -> u32 {
    running().thread.shared_bytes
}

// Every operation on a tile calls these two several times, so inlining them only lengthens the compile.
#[inline(never)]
pub fn tile_pages() -> u128 {
    running().tile_pages
}

#[inline(never)]
pub fn set_tile_pages(tile_pages: u128) {
    RUNNING.set(Some(Running { tile_pages, ..running() }));
}

#[track_caller]
pub fn reserve_for_tiles(end: usize) {
    let most = dynamic_shared_bytes() as usize;
    assert!(
        end <= most,
        "with this tile the kernel needs {end} bytes of shared memory, but a block has {most}"
    );
}

#[inline]
#[track_caller]
pub fn require(holds: bool, text: &'static &'static str) {
    assert!(holds, "{text}");
}

#[inline]
pub fn block_scratch() -> *mut Scratch {
    const { assert!(size_of::<Scratch>() <= size_of::<BlockScratch>()) };
    running().thread.scratch.cast()
}

/// Exchanges `value` among the lanes in `mask`. The result maps a lane to its value, or to `None`
/// if that lane took no part.
pub fn gather<T: Copy>(mask: u32, value: T) -> impl Fn(u32) -> Option<T> {
    let mut values = [MaybeUninit::<T>::uninit(); 32];
    let mut present = 0;
    let from = (&raw const value).cast();
    let to = values.as_mut_ptr().cast();
    // SAFETY: the simulator is running this thread, and `values` has room for every lane.
    wait(|runtime| unsafe { (runtime.warp_gather)(mask, from, size_of::<T>(), to, &mut present) });
    // SAFETY: the simulator wrote the values of the lanes that it reports as present.
    move |lane| (present >> lane & 1 == 1).then(|| unsafe { values[lane as usize].assume_init() })
}

pub fn sync_warp(mask: u32) {
    let _ = gather(mask, ());
}

pub fn active_lanes() -> u32 {
    ballot(u32::MAX, true)
}

pub fn ballot(mask: u32, predicate: bool) -> u32 {
    let vote = gather(mask, predicate);
    (0..32).filter(|&lane| vote(lane) == Some(true)).map(|lane| 1 << lane).sum()
}

pub fn shuffle<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    let value_of = gather(mask, value);
    let lane = lane_id();
    let by = by % 32;
    let first = lane / width * width;
    let source = match how {
        Shuffle::Index => Some(first + by % width),
        Shuffle::Up => lane.checked_sub(by).filter(|&source| source >= first),
        Shuffle::Down => Some(lane + by),
        Shuffle::Xor => Some(lane ^ by),
    };
    match source.filter(|&source| source < first + width) {
        // A GPU returns an arbitrary value for a missing lane. All ones is a NaN, so a use of it
        // shows in the results.
        Some(source) => (value_of(source).unwrap_or_else(all_ones), true),
        None => (value, false),
    }
}

fn all_ones<T: Plain>() -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: every byte is written, and any bytes are a valid `Plain`.
    unsafe {
        value.as_mut_ptr().write_bytes(0xff, 1);
        value.assume_init()
    }
}

/// Copies a `V`, and checks the alignment without which a GPU would fault.
///
/// # Safety
/// `from` must be readable and `to` writable for a `V`, and the two must not overlap.
#[inline(always)]
#[track_caller]
pub unsafe fn copy_vector<V>(from: *const V, to: *mut V) {
    let alignment = crate::vector::alignment(size_of::<V>());
    assert!((from.addr() | to.addr()).is_multiple_of(alignment), "misaligned vector access");
    // SAFETY: the caller guarantees that both pointers are valid for a `V` and do not overlap.
    unsafe { to.copy_from_nonoverlapping(from, 1) }
}

/// # Safety
/// If `condition` holds, `source` must be readable for `N` elements, and be aligned as `offset` says.
#[inline(always)]
#[track_caller]
pub unsafe fn load_if<T: Plain, const N: usize, const IN_PARTS: bool>(
    source: *const T,
    offset: u32,
    condition: bool,
) -> [T; N] {
    let (bytes, part) = (size_of::<[T; N]>(), offset as usize % 16);
    if IN_PARTS && bytes.is_multiple_of(16) && condition && matches!(part, 2 | 4 | 8) {
        let is_aligned = source.addr() % part.max(4) == part % 4;
        assert!(is_aligned, "misaligned vector access");
        // SAFETY: the caller guarantees the vector.
        return unsafe { source.cast::<[T; N]>().read() };
    }
    let condition = condition & part.is_multiple_of(crate::vector::alignment(bytes));
    // SAFETY: the caller guarantees the vector if it is loaded, and zeros are a valid `Plain`.
    unsafe { if condition { crate::vector::load(source) } else { core::mem::zeroed() } }
}

#[inline(always)]
pub fn keep_rolled() {}

/// # Safety
/// None is needed on the CPU.
#[inline(always)]
pub unsafe fn opaque(value: usize, _most: usize) -> usize {
    value
}

#[inline(always)]
pub fn computed<V: Copy>(value: V) -> V {
    value
}

#[inline(always)]
pub fn scalar_fallback<T>(access: impl FnOnce() -> T) -> T {
    access()
}

/// The same word, with some value in place of each uninitialised byte.
#[inline(always)]
pub fn freeze(word: MaybeUninit<u64>) -> u64 {
    let frozen;
    // SAFETY: the assembly is only a comment, and in a register every bit has a value.
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) word => frozen, options(pure, nomem, nostack));
    }
    frozen
}

#[inline(always)]
pub fn hide_counter(number: usize) -> usize {
    number
}

#[inline(always)]
pub fn is_usual(condition: bool) -> bool {
    condition
}

#[inline(always)]
pub fn launch_constant(value: u32) -> u32 {
    value
}

#[inline(always)]
pub fn is_always_multiple(_value: usize, _factor: usize) -> bool {
    false
}

#[inline(always)]
pub fn lanes() -> usize {
    1
}

#[inline(always)]
pub fn next_item(position: usize, lanes: usize, skip: usize, _end: usize) -> usize {
    let next = position.wrapping_add(1);
    next.wrapping_add(if next & (lanes - 1) == 0 { skip } else { 0 })
}

/// # Safety
/// If `condition` holds, `pointer` must not be null.
#[inline(always)]
pub unsafe fn pointer_if<T>(condition: bool, pointer: *const T) -> Option<core::ptr::NonNull<T>> {
    // SAFETY: the caller guarantees that it is not null.
    condition.then(|| unsafe { core::ptr::NonNull::new_unchecked(pointer.cast_mut()) })
}

#[inline(always)]
pub fn scale(count: isize, stride: isize, _is_short: bool) -> isize {
    count.wrapping_mul(stride)
}

#[inline(always)]
pub fn absolute(x: f32) -> f32 {
    x.abs()
}

#[inline(always)]
pub fn minimum(a: u32, b: u32) -> u32 {
    a.min(b)
}

#[inline]
pub fn f16_to_f32(value: f16) -> f32 {
    value.to_f32()
}

#[inline]
pub fn f32_to_f16(value: f32) -> f16 {
    f16::from_f32(value)
}

#[inline]
pub fn maximum_f32(a: f32, b: f32) -> f32 {
    crate::GpuFloat::maximum(a, b)
}

/// This has no branch, so that a loop of them is vectorised.
#[inline(always)]
pub fn f32_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
    bf16::from_bits(if value.is_nan() { 0x7fff } else { rounded as u16 })
}

fn word_of([low, high]: [u16; 2]) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

pub fn f16_pair(low: f32, high: f32) -> u32 {
    word_of([low, high].map(|value| f32_to_f16(value).to_bits()))
}

pub fn bf16_pair(low: f32, high: f32) -> u32 {
    word_of([low, high].map(|value| f32_to_bf16(value).to_bits()))
}

#[inline(always)]
pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    a.carrying_mul(b, 0).into()
}

/// Adds like `atom.add.f32`, which flushes subnormal operands and results to zero in global memory
/// only.
#[inline]
pub fn add_f32(place: *mut f32, value: f32) -> f32 {
    /// 2^-100. If an addend is at least this large, a subnormal is too small to change the sum, and
    /// the sum is not subnormal.
    const LARGE_ENOUGH: f32 = f32::from_bits(27 << 23);
    // SAFETY: the only caller is the atomic float that owns `place`.
    let bits = unsafe { AtomicU32::from_ptr(place.cast()) };
    let flush = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
    let old = if value.abs() >= LARGE_ENOUGH {
        bits.update(Relaxed, Relaxed, |old| (f32::from_bits(old) + value).to_bits())
    } else {
        bits.update(Relaxed, Relaxed, |old| {
            let old = f32::from_bits(old);
            let exact = (old + value).to_bits();
            let flushed = flush(flush(old) + flush(value));
            if exact == flushed.to_bits() || is_shared(place) { exact } else { flushed.to_bits() }
        })
    };
    f32::from_bits(old)
}

#[cold]
fn is_shared(place: *mut f32) -> bool {
    let is_in = |start: *mut u8, size: usize| place.addr().wrapping_sub(start.addr()) < size;
    let statics = crate::entry::shared_statics();
    is_in(statics.data, statics.size)
        || RUNNING.get().is_some_and(|it| is_in(it.thread.shared, it.thread.shared_bytes as usize))
}

pub fn update_u16(cell: &AtomicU16, change: impl Fn(u16) -> u16) -> u16 {
    cell.update(Relaxed, Relaxed, change)
}

#[inline]
pub fn add_f16(place: *mut f16, value: f16) -> f16 {
    super::add_in_a_loop(place, value)
}

#[inline]
pub fn add_bf16(place: *mut bf16, value: bf16) -> bf16 {
    super::add_in_a_loop(place, value)
}

#[inline]
pub fn add_f64(place: *mut f64, value: f64) -> f64 {
    // SAFETY: the only caller is the atomic float that owns `place`.
    let bits = unsafe { AtomicU64::from_ptr(place.cast()) };
    f64::from_bits(bits.update(Relaxed, Relaxed, |old| (f64::from_bits(old) + value).to_bits()))
}

macro_rules! arithmetic {
    ($float:ident, $fma:ident, $sqrt:ident) => {
        #[inline]
        pub fn $fma(a: $float, b: $float, c: $float) -> $float {
            a.mul_add(b, c)
        }

        #[inline]
        pub fn $sqrt(value: $float) -> $float {
            value.sqrt()
        }
    };
}

arithmetic!(f32, fmaf32, sqrtf32);
arithmetic!(f64, fmaf64, sqrtf64);

pub use libm::{
    ceil as ceilf64, ceilf as ceilf32, cosf as fast_cos, exp2f as fast_exp2, expf as fast_exp,
    floor as floorf64, floorf as floorf32, logf as fast_ln, rint as round_ties_even_f64,
    rintf as round_ties_even_f32, sinf as fast_sin, tanhf as fast_tanh, trunc as truncf64,
    truncf as truncf32,
};

pub fn fast_rsqrt(x: f32) -> f32 {
    1.0 / x.sqrt()
}

pub fn fast_div(a: f32, b: f32) -> f32 {
    a / b
}

/// An unfused `a * b + c`. Not every CPU has FMA, and a library call would keep the loop from being
/// vectorised.
#[inline(always)]
pub fn quick_mul_add(a: f32, b: f32, c: f32) -> f32 {
    a * b + c
}

/// Runs `work` with each `mul_add` as one instruction, if this CPU has FMA. Not every x86-64 does,
/// so in ordinary code each is a call to the C library. The result is the same.
#[inline(always)]
pub fn with_fma<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(all(target_arch = "x86_64", not(target_feature = "fma")))]
    {
        #[target_feature(enable = "fma")]
        fn fused<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[cold]
        #[inline(never)]
        fn emulated<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        match std::is_x86_feature_detected!("fma") {
            // SAFETY: this CPU has FMA.
            true => unsafe { fused(work) },
            false => emulated(work),
        }
    }
    #[cfg(not(all(target_arch = "x86_64", not(target_feature = "fma"))))]
    work()
}

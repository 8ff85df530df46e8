//! Describes a kernel's parameters at compile time, and refuses those that it cannot take.
//!
//! The traits are specialised, so aliases and structs need no annotation.

use core::cell::UnsafeCell;
use core::marker::Freeze;

use ferrokern_abi::{MAX_PARAMETER_RANK, Mode, TensorBox, groups, pipeline};

use super::Form;
use crate::atomic::{
    AtomicBF16, AtomicF16, AtomicF32, AtomicF64, AtomicI32, AtomicI64, AtomicU32, AtomicU64,
    BlockAtomicF32, BlockAtomicF64, SystemAtomicF32, SystemAtomicF64,
};
use crate::hopper::tma::{BoxShape, InputMap, OutputMap};
use crate::tile::product::Staged;
use crate::tile::{self, Operands, Products, Shape2, Stacked, Sums, Tiles};
use crate::{Aligned, Constant, Output, PerRow, Plain, Rows, View, bf16, f8e4m3, f8e5m2, f16};
use crate::{Groups, Item, Scatter, scatter};

/// Holds for a type that has no address anywhere inside it, and nothing that threads could race on.
auto trait Inert {}
impl<T: ?Sized> !Inert for *const T {}
impl<T: ?Sized> !Inert for *mut T {}
impl<T: ?Sized> !Inert for &T {}
impl<T: ?Sized> !Inert for &mut T {}
impl<T: ?Sized> !Inert for UnsafeCell<T> {}

/// No bound covers all function pointers, so these are listed by their number of arguments.
macro_rules! refuse_functions {
    () => {};
    ($result:ident $($argument:ident)*) => {
        impl<$result, $($argument),*> !Inert for fn($($argument),*) -> $result {}
        impl<$result, $($argument),*> !Inert for extern "C" fn($($argument),*) -> $result {}
        refuse_functions!($($argument)*);
    };
}

refuse_functions!(A B C D E F G H I J K L M);

/// The type of a value, or of a slice's elements.
#[derive(Clone, Copy)]
pub struct Data {
    pub shape: Shape,
    pub size: usize,
    pub align: usize,
    /// Whether a safe kernel may take it.
    is_inert: bool,
    /// Whether it can change behind a shared reference.
    pub is_cell: bool,
    /// Whether any bytes are a valid one.
    pub is_any_bytes: bool,
    /// The fingerprint of a struct that derives `Plain`, if it is one or an `Option` of one.
    pub derived: Option<u64>,
    /// As `type_name` gives it.
    path: &'static str,
}

impl Data {
    pub const fn element(&self) -> &Self {
        match self.shape {
            Shape::Array(element, _) => element.element(),
            _ => self,
        }
    }

    /// `Params` for `kernels::Params`. A generic type, a tuple or a very long name has none.
    pub const fn name(&self) -> Option<&'static str> {
        let (bytes, mut start, mut i) = (self.path.as_bytes(), 0, 0);
        while i < bytes.len() {
            match bytes[i] {
                b':' => start = i + 1,
                byte if byte == b'_' || byte.is_ascii_alphanumeric() => {}
                _ => return None,
            }
            i += 1;
        }
        if bytes.len() - start <= 64 { Some(self.path.split_at(start).1) } else { None }
    }

    const fn is_atomic(&self) -> bool {
        matches!(self.element().shape, Shape::Atomic(_))
    }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Named(&'static str),
    Atomic(&'static str),
    Array(&'static Data, usize),
    Struct,
}

trait Described {
    const SHAPE: Shape;
}

impl<T> Described for T {
    default const SHAPE: Shape = Shape::Struct;
}

impl<T, const N: usize> Described for [T; N] {
    const SHAPE: Shape = Shape::Array(&data::<T>(), N);
}

impl<V> Described for Aligned<V> {
    const SHAPE: Shape = {
        assert!(
            size_of::<V>() == size_of::<Self>(),
            "in a kernel's parameter, what is `Aligned` must be a multiple of 16 bytes"
        );
        V::SHAPE
    };
}

macro_rules! named {
    ($shape:ident: $($ty:ty $(= $name:literal)?),*) => {$(
        impl Described for $ty {
            const SHAPE: Shape = Shape::$shape([$($name,)? stringify!($ty)][0]);
        }
    )*};
}

named!(Named: bool, i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);
named!(Named: f8e4m3, f8e5m2, f16, bf16, f32, f64);
named!(Named: isize = "i64", usize = "u64");
named!(Atomic: AtomicI32 = "atomic_i32", AtomicU32 = "atomic_u32", AtomicF32 = "atomic_f32");
named!(Atomic: AtomicI64 = "atomic_i64", AtomicU64 = "atomic_u64", AtomicF64 = "atomic_f64");
named!(Atomic: AtomicF16 = "atomic_f16", AtomicBF16 = "atomic_bf16");
named!(Atomic: BlockAtomicF32 = "atomic_f32", BlockAtomicF64 = "atomic_f64");
named!(Atomic: SystemAtomicF32 = "atomic_f32", SystemAtomicF64 = "atomic_f64");

trait Mutability {
    const IS_CELL: bool;
}

impl<T> Mutability for T {
    default const IS_CELL: bool = true;
}

impl<T: Freeze> Mutability for T {
    const IS_CELL: bool = false;
}

trait Checked {
    const IS_INERT: bool;
}

impl<T> Checked for T {
    default const IS_INERT: bool = false;
}

impl<T: Inert> Checked for T {
    const IS_INERT: bool = true;
}

trait Validity {
    const IS_ANY_BYTES: bool;
}

impl<T> Validity for T {
    default const IS_ANY_BYTES: bool = false;
}

impl<T: Plain> Validity for T {
    const IS_ANY_BYTES: bool = true;
}

trait Derived {
    const FORM: Option<Form>;
}

impl<T> Derived for T {
    default const FORM: Option<Form> = None;
}

impl<T: Item> Derived for T {
    const FORM: Option<Form> = Some(T::FERROKERN_FORM);
}

impl<T: Item> Derived for Option<T> {
    const FORM: Option<Form> = Some(T::FERROKERN_FORM);
}

const fn data<T>() -> Data {
    Data {
        shape: T::SHAPE,
        size: size_of::<T>(),
        align: align_of::<T>(),
        is_inert: T::IS_INERT,
        is_cell: T::IS_CELL,
        is_any_bytes: T::IS_ANY_BYTES,
        derived: if let Some(Form::Struct(hash)) = T::FORM { Some(hash) } else { None },
        path: core::any::type_name::<T>(),
    }
}

/// How a parameter reaches the kernel.
#[derive(Clone, Copy)]
pub struct Passing {
    pub mode: Mode,
    /// The `N` of a `View`, an `Output` or a tensor map, and otherwise one.
    pub rank: usize,
    /// The item.
    pub data: Data,
    /// Whether it is in an `Option`, for which a launch passes `None` as zeros.
    pub is_optional: bool,
    /// The lengths of a tile, if the array is divided into those.
    pub tile: &'static [usize],
    /// The box of a tensor map.
    pub tensor_box: Option<TensorBox>,
    /// The `LANES` of a `Groups`.
    pub group_lanes: Option<usize>,
    pub is_scatter: bool,
    /// Whether it is a `&mut`, which is always refused.
    is_exclusive: bool,
}

const fn passing<T>(mode: Mode) -> Passing {
    Passing {
        mode,
        rank: 1,
        data: data::<T>(),
        is_optional: false,
        tile: &[],
        tensor_box: None,
        group_lanes: None,
        is_scatter: false,
        is_exclusive: false,
    }
}

pub trait Passed {
    const PASSING: Passing;
}

impl<T> Passed for T {
    default const PASSING: Passing = passing::<T>(Mode::Value);
}

macro_rules! passed {
    ($($ty:ty => $mode:ident $(($rank:ident))? $(+ $flag:ident)?,)*) => {$(
        impl<T $(, const $rank: usize)?> Passed for $ty {
            const PASSING: Passing =
                Passing { $(rank: $rank,)? $($flag: true,)? ..passing::<T>(Mode::$mode) };
        }
    )*};
}

passed! {
    Constant<'_, T> => Constant,
    &[T] => Slice,
    View<'_, T, N> => View(N),
    Option<&[T]> => Slice + is_optional,
    Option<View<'_, T, N>> => View(N) + is_optional,
    Output<'_, T, N> => Output(N),
    Rows<'_, T> => Rows,
    PerRow<'_, T> => PerRow,
    &T => Reference,
    *const T => Pointer,
    *mut T => PointerMut,
    &mut [T] => Slice + is_exclusive,
    &mut T => Reference + is_exclusive,
}

impl<T, const N: usize, S: tile::Shape> Passed for Tiles<'_, T, N, S> {
    const PASSING: Passing = {
        assert!(S::LENGTHS.len() <= N, "a tile cannot have more axes than its array");
        Passing { rank: N, tile: S::LENGTHS, ..passing::<T>(Mode::Output) }
    };
}

impl<T, const LANES: usize> Passed for Groups<'_, T, LANES> {
    const PASSING: Passing = {
        assert!(groups::is_size(LANES), "a group has 2, 4, 8, 16 or 32 lanes");
        Passing { group_lanes: Some(LANES), ..passing::<T>(Mode::Output) }
    };
}

impl<T, const N: usize> Passed for Scatter<'_, T, N> {
    const PASSING: Passing = {
        scatter::check_item::<T>();
        // An atomic store must be aligned to its size.
        let data = Data { align: size_of::<T>(), ..data::<T>() };
        Passing { rank: N, data, is_scatter: true, ..passing::<T>(Mode::Output) }
    };
}

const fn tensor_map<T>(mode: Mode, tensor_box: TensorBox, is_optional: bool) -> Passing {
    assert!(
        matches!(T::SHAPE, Shape::Named(_)) && T::IS_ANY_BYTES && size_of::<T>() <= 8,
        "the elements of a tensor map, of `Operands` and of `Products` must be integers or floats of at most 64 bits"
    );
    let (rank, tensor_box) = (tensor_box.shape().len(), Some(tensor_box));
    Passing { rank, is_optional, tensor_box, ..passing::<T>(mode) }
}

impl<T, const N: usize, const R: usize, const C: usize> Passed
    for Operands<'_, T, N, Shape2<R, C>>
{
    const PASSING: Passing = Passing {
        tile: &[R, C],
        ..tensor_map::<T>(Mode::Operands, Staged::<T, N>::tensor_box(R, C), false)
    };
}

impl<T, const N: usize, const R: usize, const C: usize, const PARTS: usize> Passed
    for Operands<'_, T, N, Stacked<R, C, PARTS>>
{
    const PASSING: Passing = {
        assert!(
            R <= 256 && R.is_multiple_of(16 * PARTS),
            "a stacked tile has at most 256 rows, and each of its parts a multiple of 16"
        );
        let tensor_box = Staged::<T, N>::tensor_box(R / PARTS, C);
        Passing { tile: &[R, C], ..tensor_map::<T>(Mode::Operands, tensor_box, false) }
    };
}

impl<T, const N: usize, const R: usize, const C: usize> Passed
    for Products<'_, T, N, Shape2<R, C>>
{
    const PASSING: Passing = {
        let tensor_box = Staged::<T, N>::tensor_box(pipeline::WARP_ROWS, C);
        Passing { tile: &[R, C], ..tensor_map::<T>(Mode::Products, tensor_box, false) }
    };
}

impl<T, const N: usize, const R: usize, const C: usize> Passed for Sums<'_, T, N, Shape2<R, C>> {
    const PASSING: Passing = {
        assert!(
            matches!(T::SHAPE, Shape::Named(name) if matches!(name.as_bytes(), b"f32")),
            "the elements of `Sums` must be `f32`"
        );
        assert!(C.is_multiple_of(32), "the columns of a tile of `Sums` must be a multiple of 32");
        let tensor_box = Staged::<T, N>::tensor_box(pipeline::WARP_ROWS, C);
        Passing { tile: &[R, C], ..tensor_map::<T>(Mode::Sums, tensor_box, false) }
    };
}

macro_rules! passed_maps {
    ($($map:ident),*) => {$(
        impl<T, const N: usize, B: BoxShape<N>> Passed for $map<'_, T, N, B> {
            const PASSING: Passing = tensor_map::<T>(Mode::$map, InputMap::<T, N, B>::BOX, false);
        }

        impl<T, const N: usize, B: BoxShape<N>> Passed for Option<$map<'_, T, N, B>> {
            const PASSING: Passing = tensor_map::<T>(Mode::$map, InputMap::<T, N, B>::BOX, true);
        }
    )*};
}

passed_maps!(InputMap, OutputMap);

/// Stops the build if a kernel cannot take a `T`.
pub const fn check_parameter<T>(safe: bool) {
    let Passing { mode, rank, data, is_exclusive, .. } = T::PASSING;
    assert!(data.size > 0, "a kernel parameter cannot have size zero");
    assert!(
        !is_exclusive,
        "a kernel cannot take `&mut`, because every thread would hold it; take an `Output<T>`"
    );
    assert!(
        !matches!(mode, Mode::Constant) || data.align <= 64,
        "what is in a `Constant` can be aligned to at most 64 bytes"
    );
    assert!(
        rank >= 1 && rank <= MAX_PARAMETER_RANK,
        "a `View` or an `Output` has from 1 to 32 axes"
    );
    if safe {
        assert!(
            !matches!(mode, Mode::Pointer | Mode::PointerMut),
            "a kernel that takes a raw pointer must be an `unsafe fn`"
        );
        assert!(
            data.is_inert || (data.is_atomic() && matches!(mode, Mode::Slice | Mode::Reference)),
            "a safe kernel cannot take a pointer or reference inside another type, or a cell other \
             than a slice of atomics. Of arrays, only `&[T]`, `View<T, N>` and tensor maps can be in \
             an `Option`"
        );
    }
}

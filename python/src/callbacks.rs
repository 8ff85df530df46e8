//! The Python functions that this module calls.
//!
//! The package is built on this module, so this module must not import it. Instead, the package hands
//! these functions over while it is imported; see `_callbacks.py`.

use once_cell::race::OnceBox;
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

macro_rules! callbacks {
    ($($name:ident),* $(,)?) => {
        /// Each field is the function of the same name in the package.
        pub struct Callbacks {
            $(pub $name: Py<PyAny>,)*
        }

        impl Callbacks {
            fn from_attributes(source: &Bound<'_, PyAny>) -> PyResult<Self> {
                Ok(Self { $($name: source.getattr(stringify!($name))?.unbind(),)* })
            }
        }
    };
}

callbacks! {
    apply_function,
    apply_ufunc,
    array_repr,
    choose_thread,
    convert,
    free_caches,
    get_items,
    has_own_rules,
    is_between_cells,
    library_of,
    offer_operator,
    raising,
    reduce_array,
    set_items,
    show,
}

static CALLBACKS: OnceBox<Callbacks> = OnceBox::new();

/// Takes each callback from the attribute of `source` that has its name. Only the first call counts.
#[pyfunction]
pub fn set_callbacks(source: &Bound<'_, PyAny>) -> PyResult<()> {
    CALLBACKS.get_or_try_init(|| Callbacks::from_attributes(source).map(Box::new)).map(drop)
}

pub fn get() -> PyResult<&'static Callbacks> {
    CALLBACKS.get().ok_or_else(|| PyImportError::new_err("import the package `ferrokern` first"))
}

/// The callback of this name, ready to be called.
macro_rules! callback {
    ($py:expr, $name:ident) => {
        $crate::callbacks::get().map(|callbacks| callbacks.$name.bind($py))
    };
}
pub(crate) use callback;

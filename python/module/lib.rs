//! Makes a shared library of the binding in python/src.
//!
//! Cargo starts on a shared library only when all of its dependencies are finished, but on an ordinary
//! library as soon as they are type-checked. So as one, the binding compiles beside the host library.

extern crate ferrokern_python;

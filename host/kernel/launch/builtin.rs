//! The PTX of the built-in kernels.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use ferrokern_std::entry::Instance;

use crate::base::{Device, PerDevice, Result};
use crate::driver::{Function, Gpu};

/// Each kernel's symbol and PTX, sorted. build.rs makes it from gpu/.
static PTX: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// The kernels that one GPU has loaded, by the address of their [`Instance`]. Each is a module of
/// its own, so a first call has the driver compile only what it needs.
#[derive(Default)]
pub struct Loaded(RwLock<BTreeMap<usize, Function>>);

impl Loaded {
    pub fn of(device: Device) -> &'static Self {
        static ALL: PerDevice<Loaded> = PerDevice::new();
        ALL.get_or_init(device, Self::default)
    }

    pub fn get(
        &self,
        gpu: &'static Gpu,
        kernel: &'static Instance,
        shared_bytes: usize,
    ) -> Result<Function> {
        let (key, symbol) = (std::ptr::from_ref(kernel).addr(), kernel.symbol);
        let find = || self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
        if let Some(function) = find() {
            return Ok(function);
        }
        let _loading = gpu.lock_for_loading()?;
        if let Some(function) = find() {
            return Ok(function);
        }
        let position = PTX.binary_search_by_key(&symbol, |(symbol, _)| symbol);
        let (_, ptx) = PTX[position.expect("gpu/ has the same kernels in both of its builds")];
        let function = gpu.load(ptx, symbol)?.function(symbol)?;
        function.allow_shared(gpu, shared_bytes as u32)?;
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(key, function);
        Ok(function)
    }
}

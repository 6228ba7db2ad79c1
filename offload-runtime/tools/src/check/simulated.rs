//! The simulator's driver. It checks every access against the allocation, so each mapping gets one of
//! its own, which is then cut down to the section and named.

use std::ffi::{CStr, CString, c_char};
use std::ops::Range;

use offload_runtime::openmp::observer::Context;

/// It is to call [`Checker::simulated_access`](super::Checker::simulated_access).
pub type SimulatorWatcher = unsafe extern "C" fn(u64, u64, u32, *const u8, usize, u32);

pub fn is_simulated(context: &Context<'_>) -> bool {
    context.device.info().name.starts_with("Simulated GPU")
}

#[derive(Clone, Copy)]
pub struct Simulator {
    restrict: unsafe extern "C" fn(u64, usize, *const c_char) -> u32,
    view: extern "C" fn(u64, usize) -> usize,
    pub watch: extern "C" fn(SimulatorWatcher) -> u32,
}

impl Simulator {
    /// It takes the dynamic loader's lock.
    pub fn find() -> Option<Self> {
        /// # Safety
        /// The simulator's function of this name has the type `F`.
        unsafe fn function<F>(name: &CStr) -> Option<F> {
            // SAFETY: nothing is loaded, and a function pointer is an address.
            unsafe {
                let driver =
                    libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                let address = (!driver.is_null()).then(|| libc::dlsym(driver, name.as_ptr()))?;
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        // SAFETY: the fields have those types.
        unsafe {
            Some(Self {
                restrict: function(c"offloadSimRestrict")?,
                view: function(c"offloadSimView")?,
                watch: function(c"offloadSimWatch")?,
            })
        }
    }

    pub fn restrict(self, data: &Range<usize>, name: String) {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is a C string, and the driver checks the range.
        unsafe { (self.restrict)(data.start as u64, data.len(), name.as_ptr()) };
    }

    /// Where the host sees these bytes.
    pub fn view(self, data: &Range<usize>) -> Option<usize> {
        Some((self.view)(data.start as u64, data.len())).filter(|&view| view != 0)
    }
}

//! The checker on a simulated GPU. The simulator checks every access against the allocation, so each
//! mapping gets one of its own, which is then cut down to the section and named.

use std::ffi::{CString, c_char};

use offload_runtime::openmp::Data;
use offload_runtime::openmp::observer::Context;

use super::tracked::quoted_name;

type Restrict = unsafe extern "C" fn(address: u64, bytes: usize, name: *const c_char) -> u32;

pub fn is_simulated(context: &Context<'_>) -> bool {
    context.device.info().name.starts_with("Simulated GPU")
}

#[derive(Clone, Copy)]
pub struct Simulator(Restrict);

impl Simulator {
    /// It takes the dynamic loader's lock.
    pub fn find() -> Option<Self> {
        // SAFETY: nothing is loaded, and only the simulator's driver has this function.
        unsafe {
            let driver =
                libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let function =
                (!driver.is_null()).then(|| libc::dlsym(driver, c"offloadSimRestrict".as_ptr()))?;
            std::mem::transmute::<*mut libc::c_void, Option<Restrict>>(function).map(Self)
        }
    }

    pub fn restrict(self, data: &Data, place: &str) {
        let name =
            CString::new(format!("{}, mapped at {place}", quoted_name(data))).unwrap_or_default();
        // SAFETY: the name is a C string, and the driver checks the range.
        unsafe { (self.0)(data.address as u64, data.bytes, name.as_ptr()) };
    }
}

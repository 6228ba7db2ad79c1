//! Prints the name of each device, through the C API.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use offload_liboffload as _;

type Error = *const c_void;
const DEVICE_INFO_NAME: u32 = 2;

unsafe extern "C" {
    safe fn olInit() -> Error;
    fn olIterateDevices(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> bool,
        data: *mut c_void,
    ) -> Error;
    fn olGetDeviceInfo(device: *mut c_void, which: u32, size: usize, value: *mut u8) -> Error;
}

extern "C" fn print_name(device: *mut c_void, _: *mut c_void) -> bool {
    let mut name = [0; 128];
    // SAFETY: the device is the library's, and the array has this size.
    let error = unsafe { olGetDeviceInfo(device, DEVICE_INFO_NAME, name.len(), name.as_mut_ptr()) };
    assert!(error.is_null());
    println!("{:?}", CStr::from_bytes_until_nul(&name).unwrap_or_default());
    true
}

fn main() {
    // SAFETY: the callback ignores its data.
    assert!(olInit().is_null() && unsafe { olIterateDevices(print_name, null_mut()) }.is_null());
}

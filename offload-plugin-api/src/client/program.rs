use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use super::{OpenDevice, Raw};
use crate::abi::*;
use crate::error::checked;
use crate::{Global, Image, Kernel, Result};

pub struct LoadedProgram {
    raw: Raw,
    device: Arc<OpenDevice>,
}

impl LoadedProgram {
    pub unsafe fn load(
        device: &Arc<OpenDevice>,
        image: Image<'_>,
        device_number: u32,
    ) -> Result<Self> {
        let options =
            OffloadLoadOptions { size: size_of::<OffloadLoadOptions>() as u32, device_number };
        let (load, mut raw) = (required!(device, program_load), null_mut());
        checked(|error| unsafe { load(device.raw.0, &image.to_abi(), &options, &mut raw, error) })?;
        Ok(Self { raw: Raw(raw), device: device.clone() })
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let size = size_of::<OffloadKernelInfo>() as u32;
        let mut info = OffloadKernelInfo { size, max_threads_per_group: 0, kernel: null_mut() };
        let (find, device) = (required!(self.device, kernel_find), self.device.raw.0);
        checked(|error| unsafe { find(device, self.raw.0, name.as_ptr(), &mut info, error) })?;
        Ok(Kernel { handle: info.kernel, max_threads_per_group: info.max_threads_per_group })
    }

    pub fn global(&self, name: &CStr) -> Result<Global> {
        let (mut address, mut bytes) = (null_mut(), 0);
        let (find, device) = (required!(self.device, global_find), self.device.raw.0);
        checked(|error| unsafe {
            find(device, self.raw.0, name.as_ptr(), &mut address, &mut bytes, error)
        })?;
        Ok(Global::new(address.cast(), bytes))
    }
}

impl Drop for LoadedProgram {
    fn drop(&mut self) {
        unsafe { required!(self.device, program_unload)(self.device.raw.0, self.raw.0) }
    }
}

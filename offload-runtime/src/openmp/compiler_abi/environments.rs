//! The three structures that the host and the device runtime share: one for the device, one for each
//! kernel, and one for a launch.

use std::ffi::{CStr, CString};

use offload_plugin_api::Result;

use crate::invalid;

#[repr(C)]
pub struct DeviceEnvironment {
    pub debug_kind: u32,
    pub device_count: u32,
    pub device_number: u32,
    pub dynamic_memory_bytes: u32,
    pub clock_hz: u64,
    /// Pairs of a host function and its device's, sorted, since device code does a binary search.
    pub call_table: u64,
    pub call_table_length: u64,
    pub hardware_warps: u64,
}

impl DeviceEnvironment {
    /// An older runtime's has only the first fields.
    pub const SYMBOL: &CStr = c"__omp_rtl_device_environment";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Not an OpenMP kernel: it takes the launch's shape as it is given.
    #[default]
    Bare,
    /// One thread of each team runs the region, in a warp of its own, and the others wait for work.
    Generic,
    /// Written as generic, and turned into SPMD by the compiler: a team still takes one iteration.
    GenericSpmd,
    /// Every thread runs the region.
    Spmd,
    /// SPMD, with exactly one iteration for each thread.
    NoLoop,
}

/// A bound of 0 is none. The default is that of a kernel without one.
#[derive(Clone, Copy, Default)]
pub struct KernelEnvironment {
    pub mode: Mode,
    pub min_threads: u32,
    pub max_threads: u32,
    pub min_teams: u32,
    pub max_teams: u32,
    /// The size of the buffer through which teams combine their reductions.
    pub reduction_bytes: usize,
}

impl KernelEnvironment {
    /// The part that the host reads.
    pub const BYTES: usize = 28;

    pub fn symbol_of(kernel: &CStr) -> CString {
        CString::new([kernel.to_bytes(), b"_kernel_environment"].concat()).unwrap_or_default()
    }

    pub fn parse(bytes: &[u8; Self::BYTES]) -> Result<Self> {
        let mode = match bytes[2] {
            0 => Mode::Bare,
            1 => Mode::Generic,
            2 => Mode::Spmd,
            3 => Mode::GenericSpmd,
            6 => Mode::NoLoop,
            other => {
                return Err(invalid(format!(
                    "its environment has the unknown execution mode {other}"
                )));
            }
        };
        // A negative value means that the compiler could not tell.
        let field = |index: usize| i32::from_le_bytes(bytes.as_chunks().0[index + 1]).max(0) as u32;
        let [min_threads, max_threads, min_teams, max_teams, size, slots] =
            std::array::from_fn(field);
        let reduction_bytes = size as usize * slots as usize;
        Ok(Self { mode, min_threads, max_threads, min_teams, max_teams, reduction_bytes })
    }
}

/// Only a kernel with a reduction across teams reads it.
pub struct LaunchEnvironment {
    pub reduction_buffer: usize,
}

impl LaunchEnvironment {
    pub const BYTES: usize = size_of::<[usize; 2]>();

    /// Two 32-bit counters come first.
    pub fn words(&self) -> [usize; 2] {
        [0, self.reduction_buffer]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_mode_is_an_error() {
        let mut bytes = [0; KernelEnvironment::BYTES];
        bytes[2] = 9;
        let error = KernelEnvironment::parse(&bytes).err().unwrap();
        assert!(error.to_string().contains("unknown execution mode 9"));
    }
}

//! Loaded code: programs, their kernels, and what a launch needs.

use std::ffi::CString;
use std::sync::Arc;

use bytemuck::Pod;
use offload_plugin_api::client::LoadedProgram;
use offload_plugin_api::{self as api, ArgKind, Direction, Image, Launch, LoadOptions, Result};

use crate::raw::{Span, Submission};
use crate::{Buffer, Device, invalid};

/// An image loaded on a device. It is unloaded when it and its kernels are gone.
#[derive(Clone)]
pub struct Program {
    pub(crate) loaded: Arc<LoadedProgram>,
    device: Device,
}

pub(crate) fn c_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| invalid(format!("the name {name:?} holds a NUL")))
}

impl Program {
    /// # Safety
    /// The image's constructors and destructors are safe to run.
    pub(crate) unsafe fn load(
        device: &Device,
        image: Image<'_>,
        mut options: LoadOptions,
    ) -> Result<Self> {
        let open = device.open()?;
        options.device_number = device.number() as u32;
        // SAFETY: both functions have the same contract.
        let loaded =
            device.retry_after_trim(|| unsafe { LoadedProgram::load(open, image, options) })?;
        Ok(Self { loaded: Arc::new(loaded), device: device.clone() })
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Finds a kernel by its symbol.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel { raw: self.loaded.kernel(&c_name(name)?)?, program: self.clone() })
    }

    /// Reads a global variable that has the size of `T`.
    pub fn read_global<T: Pod>(&self, name: &str) -> Result<T> {
        let (address, mut value) = (self.global_of_size::<T>(name)?, T::zeroed());
        let span = Span::alone(&raw mut value as usize, address, size_of::<T>());
        // SAFETY: both sides have this size, and `submit` waits.
        self.device.submit(|it| unsafe { it.copy(Direction::ToHost, span) })?;
        Ok(value)
    }

    /// Sets a global variable that has the size of `T`.
    ///
    /// # Safety
    /// The variable is not a constant, and the program can cope with this value.
    pub unsafe fn write_global<T: Pod>(&self, name: &str, value: &T) -> Result<()> {
        let address = self.global_of_size::<T>(name)?;
        let span = Span::alone(value as *const T as usize, address, size_of::<T>());
        // SAFETY: both sides have this size, and `submit` waits.
        self.device.submit(|it| unsafe { it.copy(Direction::ToDevice, span) })
    }

    fn global_of_size<T>(&self, name: &str) -> Result<usize> {
        let global = self.loaded.global(&c_name(name)?)?;
        if global.bytes != size_of::<T>() {
            return Err(invalid(format!(
                "`{name}` has {} bytes, not {}",
                global.bytes,
                size_of::<T>()
            )));
        }
        Ok(global.address as usize)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Program(on {})", self.device)
    }
}

/// The shape of a launch. The default is one group of one thread, which is all that a host device
/// takes: it calls the kernel once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    groups: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

impl Default for Grid {
    fn default() -> Self {
        Self::linear(1, 1)
    }
}

impl Grid {
    /// Groups of threads, in three dimensions.
    pub fn new(groups: [u32; 3], threads: [u32; 3]) -> Self {
        Self { groups, threads, shared_bytes: 0 }
    }

    /// Groups of threads, in one dimension.
    pub fn linear(groups: u32, threads: u32) -> Self {
        Self::new([groups, 1, 1], [threads, 1, 1])
    }

    /// Gives each group dynamic shared memory.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// A kernel argument: an integer, a float, a raw pointer, or a reference to a [`Buffer`], which
/// passes its address.
#[derive(Clone, Copy, Debug)]
pub struct Arg {
    bits: u64,
    kind: ArgKind,
}

macro_rules! args_from {
    ($($(for<$T:ident>)? |$value:ident: $type:ty| $kind:ident $bits:expr;)*) => {$(
        impl$(<$T>)? From<$type> for Arg {
            fn from($value: $type) -> Self {
                Self { bits: $bits as u64, kind: ArgKind::$kind }
            }
        }
    )*};
}

args_from! {
    |value: i8| Integer value;
    |value: u8| Integer value;
    |value: i16| Integer value;
    |value: u16| Integer value;
    |value: i32| Integer value;
    |value: u32| Integer value;
    |value: i64| Integer value;
    |value: u64| Integer value;
    |value: isize| Integer value;
    |value: usize| Integer value;
    |value: f32| F32 value.to_bits();
    |value: f64| F64 value.to_bits();
    for<T> |pointer: *const T| Integer pointer;
    for<T> |pointer: *mut T| Integer pointer;
    for<T> |buffer: &Buffer<T>| Integer buffer.address();
    for<T> |buffer: &mut Buffer<T>| Integer buffer.address();
}

/// A function that the host can launch. It keeps its program loaded.
#[derive(Clone, Debug)]
pub struct Kernel {
    raw: api::Kernel,
    program: Program,
}

/// The most threads that a group of this kernel can have on this device.
pub(crate) fn thread_limit(kernel: api::Kernel, device: &Device) -> u32 {
    let of_device = device.info().max_threads_per_group;
    if kernel.max_threads_per_group == 0 {
        of_device
    } else {
        of_device.min(kernel.max_threads_per_group)
    }
}

impl Kernel {
    /// The program that it belongs to.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The most threads that a group can have.
    pub fn max_threads_per_group(&self) -> u32 {
        thread_limit(self.raw, &self.program.device)
    }

    /// Runs the kernel, and waits for it to end.
    ///
    /// # Safety
    /// The arguments are what the kernel expects, and it touches no memory that is in use
    /// elsewhere.
    pub unsafe fn launch(&self, grid: Grid, args: &[Arg]) -> Result<()> {
        // SAFETY: the submission is of the kernel's device, and `submit` waits.
        self.program.device.submit(|it| unsafe { self.launch_in(it, grid, args) })
    }

    /// # Safety
    /// As for `launch`, until the submission has ended; and that is of the kernel's device.
    pub(crate) unsafe fn launch_in(
        &self,
        submission: &mut Submission<'_>,
        grid: Grid,
        args: &[Arg],
    ) -> Result<()> {
        const INLINE: usize = 32;
        self.check(grid)?;
        let (mut inline, mut heap);
        let (bits, kinds) = if args.len() <= INLINE {
            inline = ([0; INLINE], [ArgKind::Integer; INLINE]);
            (&mut inline.0[..args.len()], &mut inline.1[..args.len()])
        } else {
            heap = (vec![0; args.len()], vec![ArgKind::Integer; args.len()]);
            (&mut heap.0[..], &mut heap.1[..])
        };
        for (index, arg) in args.iter().enumerate() {
            (bits[index], kinds[index]) = (arg.bits, arg.kind);
        }
        let mut launch = Launch::new(bits);
        if kinds.iter().any(|&kind| kind != ArgKind::Integer) {
            launch = launch.with_kinds(kinds);
        }
        (launch.groups, launch.threads, launch.shared_bytes) =
            (grid.groups, grid.threads, grid.shared_bytes);
        // SAFETY: these are the arguments that the kernel expects.
        unsafe { submission.launch(self.raw, &launch) }
    }

    fn check(&self, grid: Grid) -> Result<()> {
        let device = &self.program.device;
        let (max_groups, max_shared) = (device.info().max_groups, device.info().max_shared_bytes);
        let max_threads = self.max_threads_per_group();
        let threads: u128 = grid.threads.iter().map(|&count| u128::from(count)).product();
        let fits = (1..=max_threads.into()).contains(&threads)
            && grid.groups.iter().zip(max_groups).all(|(groups, max)| (1..=max).contains(groups))
            && grid.shared_bytes <= max_shared;
        if !fits {
            return Err(invalid(format!(
                "{grid:?} does not fit {device}, which runs this kernel in 1 to {max_groups:?} groups of 1 to {max_threads} threads, with up to {max_shared} shared bytes"
            )));
        }
        Ok(())
    }
}

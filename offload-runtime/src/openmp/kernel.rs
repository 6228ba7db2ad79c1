//! A kernel of a registered library, and its launch.

use std::ffi::CString;
use std::io::Write;
use std::sync::OnceLock;

use offload_plugin_api::{self as api, Direction, ErrorKind, Launch, Result};

use super::geometry::{KernelSettings, Limits, Request};
use super::observer::Activity;
use super::scope::Scope;
use crate::program::thread_limit;
use crate::{Program, invalid};

pub struct Kernel {
    pub host: usize,
    pub name: CString,
    raw: api::Kernel,
    program: Program,
    /// Read at the first launch, since a large program never runs most of its kernels.
    settings: OnceLock<KernelSettings>,
}

impl Kernel {
    pub fn find(program: &Program, host: usize, name: CString) -> Result<Self> {
        Ok(Self {
            host,
            raw: program.loaded.kernel(&name)?,
            name,
            program: program.clone(),
            settings: OnceLock::new(),
        })
    }

    #[inline]
    fn settings(&self, limits: Limits) -> Result<&KernelSettings> {
        match self.settings.get() {
            Some(settings) => Ok(settings),
            None => {
                self.read_settings(limits).map(|settings| self.settings.get_or_init(|| settings))
            }
        }
    }

    #[cold]
    fn read_settings(&self, limits: Limits) -> Result<KernelSettings> {
        let device = self.program.device();
        let name = CString::new([self.name.as_bytes(), b"_kernel_environment"].concat())
            .unwrap_or_default();
        let mut bytes = [0; KernelSettings::ENVIRONMENT_BYTES];
        let environment = match self.program.loaded.global(&name) {
            Ok(global) if global.bytes < bytes.len() => {
                return Err(invalid(format!("its environment has only {} bytes", global.bytes)));
            }
            Ok(global) => {
                // SAFETY: both sides are large enough.
                unsafe {
                    device.copy(
                        Direction::ToHost,
                        bytes.as_mut_ptr() as usize,
                        global.address as usize,
                        bytes.len(),
                    )
                }?;
                Some(&bytes)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let max_threads = thread_limit(self.raw, device);
        let settings = KernelSettings::new(environment, device.info(), max_threads, limits)?;
        if settings.is_too_narrow_for_workers() {
            // Not an error, since the kernel may have no parallel region.
            let _ = writeln!(
                std::io::stderr(),
                "offload: warning: the kernel `{}` is in generic mode with a thread limit below {}, \
                 in which clang's device runtime runs parallel regions wrongly; raise the limit",
                self.name.to_string_lossy(),
                device.info().warp_size
            );
        }
        Ok(settings)
    }

    /// Runs the kernel to its end. If `takes_environment`, the first argument is filled in here.
    ///
    /// # Safety
    /// The arguments are what the kernel expects.
    #[inline]
    pub unsafe fn launch(
        &self,
        scope: &Scope<'_>,
        limits: Limits,
        request: &Request,
        args: &mut [u64],
        takes_environment: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let result = self.settings(limits).and_then(|settings| unsafe {
            if settings.reduction_bytes != 0 && takes_environment {
                self.launch_with_reduction(scope, settings, request, args)
            } else {
                self.launch_as_given(scope, settings, request, args)
            }
        });
        result.map_err(|error| {
            error.context(format_args!("cannot run the kernel `{}`", self.name.to_string_lossy()))
        })
    }

    #[inline]
    unsafe fn launch_as_given(
        &self,
        scope: &Scope<'_>,
        settings: &KernelSettings,
        request: &Request,
        args: &[u64],
    ) -> Result<()> {
        let mut launch = Launch::new(args);
        (launch.groups, launch.threads) = settings.shape(request);
        launch.shared_bytes = request.shared_bytes.max(settings.least_shared_bytes);
        launch.packed_bytes = request.packed_bytes;
        let open = scope.context.device.open()?;
        scope.during(
            || Activity::Launch {
                kernel: &self.name,
                requested_teams: request.teams[0],
                groups: launch.groups,
                threads: launch.threads,
            },
            // SAFETY: the caller's promise.
            || unsafe { open.launch(None, self.raw, &launch) },
        )
    }

    /// The launch environment is two zeroed 32-bit counters and the address of the buffer, which
    /// follows it in the same block.
    unsafe fn launch_with_reduction(
        &self,
        scope: &Scope<'_>,
        settings: &KernelSettings,
        request: &Request,
        args: &mut [u64],
    ) -> Result<()> {
        const BUFFER_OFFSET: usize = api::abi::OFFLOAD_MAX_ALIGNMENT;
        let (device, bytes) = (scope.context.device, BUFFER_OFFSET + settings.reduction_bytes);
        let block = device.take_block(bytes)?;
        let environment = [0, block + BUFFER_OFFSET];
        args[0] = block as u64;
        // SAFETY: the caller's promise; and the block is ours until the kernel has ended.
        unsafe {
            let copied = device.copy(
                Direction::ToDevice,
                block,
                environment.as_ptr() as usize,
                size_of_val(&environment),
            );
            let result = copied.and_then(|()| self.launch_as_given(scope, settings, request, args));
            result.and(device.return_block(block, bytes))
        }
    }
}

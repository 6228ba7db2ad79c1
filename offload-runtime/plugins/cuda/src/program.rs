//! A loaded module, and its symbols.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex};

use offload_plugin_api::{Error, ErrorKind, Global, Kernel, LoadOptions, Program, Result};

use crate::context::{Context, Current};
use crate::driver::api::*;
use crate::driver::call;
use crate::image::Code;
use crate::kernel::Function;
use crate::{life_cycle, lock};

/// Device code that has one of these waits for a server on the host: LLVM 19's name, and later.
const RPC_CLIENTS: [&CStr; 2] = [c"__llvm_libc_rpc_client", c"__llvm_rpc_client"];
const LOG_BYTES: usize = 16 << 10;

pub struct Module {
    pub context: Arc<Context>,
    pub handle: Handle,
}

impl Module {
    fn load(context: &Arc<Context>, code: Code<'_>) -> Result<Self> {
        let image = code.copy_for_driver()?;
        let (current, mut handle) = (context.enter()?, Handle::default());
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(LOG_BYTES)];
        let (image, options, values) = (image.as_ptr(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: all that the image's headers refer to lies within it, and the log has that size.
        let loaded = unsafe {
            call!(current.driver, cuModuleLoadDataEx(&mut handle, image.cast(), 2, options, values))
        };
        loaded.map_err(|error| {
            let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or(&[]));
            match log.trim() {
                "" => error,
                log => Error::new(error.kind(), format!("{error}:\n{log}")),
            }
        })?;
        Ok(Self { context: context.clone(), handle })
    }

    pub fn global(&self, current: &Current<'_>, name: &CStr) -> Result<Option<Global>> {
        let (find, mut address, mut bytes) = (current.driver.api.cuModuleGetGlobal_v2, 0, 0);
        // SAFETY: the module is loaded in the current context.
        match unsafe { find(&mut address, &mut bytes, self.handle, name.as_ptr()) } {
            CUDA_ERROR_NOT_FOUND => return Ok(None),
            status => current.driver.check("cuModuleGetGlobal", status)?,
        }
        Ok(Some(Global::new(address as *mut u8, bytes)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: none of its kernels runs, as the ABI demands.
        let _ = self
            .context
            .release(|current| unsafe { call!(current.driver, cuModuleUnload(self.handle)) });
    }
}

pub struct CudaProgram {
    module: Arc<Module>,
    /// Boxed, since their addresses are the kernels' handles.
    functions: Mutex<BTreeMap<CString, Box<Function>>>,
}

impl CudaProgram {
    /// # Safety
    /// The image's constructors and destructors are safe to run.
    pub unsafe fn load(
        context: &Arc<Context>,
        image: &[u8],
        options: &LoadOptions,
    ) -> Result<Self> {
        let (code, arch) = (Code::identify(image)?, &context.info.arch);
        if code.fit(arch).is_none() {
            let message = format!("{code} cannot run on {arch}");
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        let module = Module::load(context, code).map_err(|error| error.context(code))?;
        let (module, current) = (Arc::new(module), context.enter()?);
        for name in RPC_CLIENTS {
            if module.global(&current, name)?.is_some() {
                let message = format!(
                    "the image needs LLVM's RPC server, which this runtime lacks: it has `{}`, \
                     which comes with the GPU C library or with host calls",
                    name.to_string_lossy()
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        }
        // SAFETY: the caller's promise.
        unsafe { life_cycle::begin(&current, &module, code, options) }?;
        Ok(Self { module, functions: Mutex::default() })
    }
}

pub fn not_found(what: &str, name: &CStr) -> Error {
    Error::new(ErrorKind::NotFound, format!("the image has no {what} `{}`", name.to_string_lossy()))
}

impl Program for CudaProgram {
    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        // Not under the lock: the driver may load the kernel's code only now.
        let found = Function::find(&self.module.context.enter()?, self.module.handle, name)?;
        let found = Box::new(found.ok_or_else(|| not_found("kernel", name))?);
        let mut functions = lock(&self.functions);
        let function: &Function = functions.entry(name.into()).or_insert(found);
        let mut kernel = Kernel::new(std::ptr::from_ref(function).cast_mut().cast());
        kernel.max_threads_per_group = function.max_threads;
        Ok(kernel)
    }

    fn global(&self, name: &CStr) -> Result<Global> {
        let found = self.module.global(&self.module.context.enter()?, name)?;
        found.ok_or_else(|| not_found("variable", name))
    }
}

impl Drop for CudaProgram {
    fn drop(&mut self) {
        life_cycle::end(&self.module);
    }
}

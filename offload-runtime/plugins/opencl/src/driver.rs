//! OpenCL's loader, which passes each call on to a vendor's driver.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use offload_plugin_api::{Error, ErrorKind, Result};
use opencl_sys::cl_function_types::*;
use opencl_sys::*;

const LIBRARY: &str = if cfg!(windows) { "OpenCL.dll" } else { "libOpenCL.so.1" };

/// The bindings wrap each function's type in an `Option`.
pub trait Present {
    type Function;
}

impl<F> Present for Option<F> {
    type Function = F;
}

macro_rules! driver {
    ($($name:ident: $type:ty,)*) => {
        #[expect(non_snake_case)]
        pub struct Driver {
            $(pub $name: <$type as Present>::Function,)*
        }

        /// # Safety
        /// The library is OpenCL's, and stays loaded.
        unsafe fn look_up(library: &libloading::Library) -> Result<Driver, &'static str> {
            // SAFETY: each function has the type that the bindings give it.
            unsafe {
                Ok(Driver { $($name: *library.get(stringify!($name)).or(Err(stringify!($name)))?,)* })
            }
        }
    };
}

driver! {
    clGetPlatformIDs: clGetPlatformIDs_t,
    clGetDeviceIDs: clGetDeviceIDs_t,
    clGetDeviceInfo: clGetDeviceInfo_t,
    clGetExtensionFunctionAddressForPlatform: clGetExtensionFunctionAddressForPlatform_t,
    clCreateContext: clCreateContext_t,
    clReleaseContext: clReleaseContext_t,
    clSVMAlloc: clSVMAlloc_t,
    clSVMFree: clSVMFree_t,
    clCreateProgramWithIL: clCreateProgramWithIL_t,
    clBuildProgram: clBuildProgram_t,
    clGetProgramBuildInfo: clGetProgramBuildInfo_t,
    clReleaseProgram: clReleaseProgram_t,
    clCreateKernel: clCreateKernel_t,
    clGetKernelWorkGroupInfo: clGetKernelWorkGroupInfo_t,
    clSetKernelArg: clSetKernelArg_t,
    clSetKernelArgSVMPointer: clSetKernelArgSVMPointer_t,
    clSetKernelExecInfo: clSetKernelExecInfo_t,
    clReleaseKernel: clReleaseKernel_t,
    clCreateCommandQueueWithProperties: clCreateCommandQueueWithProperties_t,
    clEnqueueSVMMemcpy: clEnqueueSVMMemcpy_t,
    clEnqueueSVMMemFill: clEnqueueSVMMemFill_t,
    clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
    clEnqueueMarkerWithWaitList: clEnqueueMarkerWithWaitList_t,
    clEnqueueBarrierWithWaitList: clEnqueueBarrierWithWaitList_t,
    clFlush: clFlush_t,
    clFinish: clFinish_t,
    clReleaseCommandQueue: clReleaseCommandQueue_t,
    clCreateUserEvent: clCreateUserEvent_t,
    clSetUserEventStatus: clSetUserEventStatus_t,
    clWaitForEvents: clWaitForEvents_t,
    clGetEventInfo: clGetEventInfo_t,
    clGetEventProfilingInfo: clGetEventProfilingInfo_t,
    clReleaseEvent: clReleaseEvent_t,
}

/// It is never unloaded, since drivers leave threads behind.
pub fn load() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
    let unavailable = |message| Error::new(ErrorKind::Unavailable, message);
    let open = || {
        // SAFETY: the system's OpenCL loader is safe to load.
        let library = unsafe { libloading::Library::new(LIBRARY) }.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            unavailable(format!("cannot load OpenCL: {cause}"))
        })?;
        // SAFETY: it is OpenCL's, and is leaked.
        unsafe { look_up(Box::leak(Box::new(library))) }
            .map_err(|name| unavailable(format!("{LIBRARY} lacks {name}; OpenCL 2.1 is needed")))
    };
    DRIVER.get_or_init(open).as_ref().map_err(Error::clone)
}

/// Calls a function that returns a status.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $crate::driver::check(stringify!($name), ($driver.$name)($($argument),*))
    };
}

/// Calls a function that returns a new object, and takes a place for its status last.
macro_rules! create {
    ($driver:expr, $name:ident($($argument:expr),*), $release:ident) => {{
        let mut status = 0;
        let handle = ($driver.$name)($($argument,)* &mut status);
        $crate::driver::check(stringify!($name), status)
            .map(|()| $crate::driver::Owned::new(handle, $driver.$release))
    }};
}

pub(crate) use {call, create};

#[inline]
pub fn check(function: &str, status: cl_int) -> Result<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(error(function, status)) }
}

#[cold]
fn error(function: &str, status: cl_int) -> Error {
    let (kind, cause) = match status {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
            (ErrorKind::OutOfMemory, "out of memory")
        }
        CL_OUT_OF_RESOURCES => (ErrorKind::Other, "out of resources"),
        CL_DEVICE_NOT_AVAILABLE => (ErrorKind::DeviceLost, "the device is not available"),
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
            (ErrorKind::Other, "an earlier command failed")
        }
        CL_BUILD_PROGRAM_FAILURE | CL_INVALID_BINARY => {
            (ErrorKind::InvalidImage, "the image does not build")
        }
        CL_INVALID_OPERATION => (ErrorKind::Unsupported, "the driver cannot do this"),
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_INVALID_GLOBAL_WORK_SIZE => {
            (ErrorKind::InvalidArgument, "the kernel does not run in a grid of this shape")
        }
        CL_INVALID_ARG_SIZE | CL_INVALID_ARG_VALUE | CL_INVALID_VALUE | CL_MEM_COPY_OVERLAP => {
            (ErrorKind::InvalidArgument, "an argument is not valid")
        }
        _ => (ErrorKind::Other, "it failed"),
    };
    Error::new(kind, format!("{function}: {cause} (status {status})"))
}

/// An object of the driver's.
#[derive(Clone, Copy)]
pub struct Handle(pub *mut c_void);

// SAFETY: any thread may use an OpenCL object. Only a kernel's arguments need a lock.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

type Release = unsafe extern "C" fn(*mut c_void) -> cl_int;

/// An object that is released on drop.
pub struct Owned(Handle, Release);

impl Owned {
    /// # Safety
    /// `release` is for objects of this type, and the caller has a reference to give up.
    pub unsafe fn new(handle: *mut c_void, release: Release) -> Self {
        Self(Handle(handle), release)
    }

    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.0.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the reference is ours. The driver keeps the object while commands use it.
        unsafe { self.1(self.raw()) };
    }
}

/// Asks a `clGet...Info` function, given its last three arguments, for the size and then the value.
pub fn bytes(ask: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Vec<u8>> {
    let mut size = 0;
    ask(0, null_mut(), &mut size)?;
    let mut value = vec![0u8; size];
    ask(size, value.as_mut_ptr().cast(), null_mut())?;
    Ok(value)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').trim().into()
}

/// An integer of up to 8 bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

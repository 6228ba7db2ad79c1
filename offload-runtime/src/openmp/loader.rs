//! Loading one library's image on one device, and pairing its symbols with the host's.

use std::collections::HashSet;
use std::ffi::CString;

use offload_format::table::OpenMpFlags;
use offload_plugin_api::{Direction, Error, ErrorKind, Image, Result};

use super::Settings;
use super::geometry::{Limits, Request};
use super::kernel::Kernel;
use super::scope::Scope;
use crate::{Buffer, Device, Program, Runtime};

const WORD: usize = size_of::<usize>();

/// An entry of a library's table.
#[derive(Clone)]
pub struct HostSymbol {
    pub host: usize,
    pub bytes: usize,
    pub flags: OpenMpFlags,
    pub name: CString,
    /// For a pointer through which device code reaches a `link` or shared variable: its host value.
    pub refers_to: Option<usize>,
}

impl HostSymbol {
    pub fn kind(&self) -> &'static str {
        match self.bytes {
            0 => "kernel",
            _ if self.flags.contains(OpenMpFlags::INDIRECT_VTABLE) => "vtable",
            _ if self.flags.contains(OpenMpFlags::INDIRECT) => "indirect",
            _ if self.flags.contains(OpenMpFlags::LINK) => "link",
            _ => "global var.",
        }
    }
}

/// All that a load needs, copied, since another thread may close the library meanwhile.
pub struct Job {
    pub library: u64,
    pub library_name: String,
    pub image: Vec<u8>,
    pub triple: CString,
    pub arch: CString,
    pub needs_compiling: bool,
    pub symbols: Vec<HostSymbol>,
}

pub struct Global {
    pub host: usize,
    pub bytes: usize,
    pub address: usize,
    pub name: CString,
}

/// A library on a device. Dropping it unloads it.
pub struct Loaded {
    pub kernels: Vec<Kernel>,
    pub globals: Vec<Global>,
    /// Variables that the host has and the image lacks.
    pub missing: Vec<CString>,
    destructors: Vec<Kernel>,
    _call_table: Option<Buffer<[usize; 2]>>,
    _program: Program,
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Job {
    fn image(&self) -> Image<'_> {
        Image::new(&self.image).with_target(&self.triple, &self.arch)
    }

    /// Replaces the image with code for `device`.
    ///
    /// # Safety
    /// The image is that of a library that the compiler built.
    pub unsafe fn compile(&mut self, runtime: &Runtime, device: &Device) -> Result<()> {
        // SAFETY: the caller's promise.
        self.image = unsafe { runtime.compile(self.image(), device) }?;
        (self.triple, self.arch, self.needs_compiling) = Default::default();
        Ok(())
    }

    /// # Safety
    /// The image and the symbols are those of a library that the compiler built.
    pub unsafe fn load(
        &self,
        scope: &Scope<'_>,
        settings: &Settings,
        device_count: usize,
    ) -> Result<Loaded> {
        // SAFETY: the caller's promise, here and below.
        let program = unsafe { Program::load(scope.context.device, self.image()) }?;
        let (mut kernels, mut constructors, mut destructors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut globals, mut missing, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        // Weak symbols have an entry from each object that defined them.
        let mut seen = HashSet::new();
        for symbol in self.symbols.iter().filter(|symbol| seen.insert((symbol.host, symbol.bytes)))
        {
            if symbol.bytes == 0 {
                let list = match symbol.flags {
                    flags if flags.contains(OpenMpFlags::CTOR) => &mut constructors,
                    flags if flags.contains(OpenMpFlags::DTOR) => &mut destructors,
                    _ => &mut kernels,
                };
                list.extend(found(Kernel::find(&program, symbol.host, symbol.name.clone()))?);
            } else {
                match found(unsafe { resolve_global(scope, &program, symbol, &mut calls) })? {
                    Some(global) => globals.push(global),
                    None => missing.push(symbol.name.clone()),
                }
            }
        }
        let call_table = unsafe { set_up_device_runtime(&program, calls, settings, device_count) }?;
        unsafe { run_each(scope, constructors.iter()) }?;
        Ok(Loaded {
            kernels,
            globals,
            missing,
            destructors,
            _call_table: call_table,
            _program: program,
        })
    }
}

impl Loaded {
    /// # Safety
    /// The library is not used on this device afterwards.
    pub unsafe fn run_destructors(&self, scope: &Scope<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { run_each(scope, self.destructors.iter().rev()) }
    }
}

unsafe fn run_each<'a>(
    scope: &Scope<'_>,
    mut kernels: impl Iterator<Item = &'a Kernel>,
) -> Result<()> {
    // SAFETY: constructors and destructors take no arguments.
    kernels.try_for_each(|kernel| unsafe {
        kernel.launch(scope, Limits::default(), &Request::default(), &mut [], false)
    })
}

/// Finds a symbol's counterpart, and adds what device code may call through to `calls`.
unsafe fn resolve_global(
    scope: &Scope<'_>,
    program: &Program,
    symbol: &HostSymbol,
    calls: &mut Vec<[usize; 2]>,
) -> Result<Global> {
    let HostSymbol { host, mut bytes, flags, ref name, refers_to } = *symbol;
    let (device, global) = (program.device(), program.loaded.global(name)?);
    let mut address = global.address as usize;
    let is_indirect = flags.intersects(OpenMpFlags::INDIRECT | OpenMpFlags::INDIRECT_VTABLE);
    let expected = if is_indirect { WORD } else { bytes };
    if global.bytes != expected {
        let message = format!(
            "`{}` has {expected} bytes on the host, but {} on the device",
            name.to_string_lossy(),
            global.bytes
        );
        return Err(Error::new(ErrorKind::InvalidImage, message));
    }
    if is_indirect {
        // The symbol is a pointer to the device's function or table.
        // SAFETY: it is a word long.
        unsafe {
            device.copy(Direction::ToHost, &raw mut address as usize, global.address as usize, WORD)
        }?;
        if !flags.contains(OpenMpFlags::INDIRECT_VTABLE) {
            // Functions may lie less than a word apart.
            bytes = 1;
        }
        calls.extend((0..bytes).step_by(WORD).map(|offset| [host + offset, address + offset]));
    } else if let Some(value) = refers_to.filter(|_| scope.is_zero_copy) {
        // SAFETY: it is a word long.
        unsafe { device.copy(Direction::ToDevice, address, &raw const value as usize, WORD) }?;
    }
    Ok(Global { host, bytes, address, name: name.clone() })
}

/// Fills in the global from which clang's device runtime learns about the device, if the image
/// has one. Returns the table from host to device functions, which must live as long as the image.
unsafe fn set_up_device_runtime(
    program: &Program,
    mut calls: Vec<[usize; 2]>,
    settings: &Settings,
    device_count: usize,
) -> Result<Option<Buffer<[usize; 2]>>> {
    #[repr(C)]
    struct DeviceEnvironment {
        debug_kind: u32,
        device_count: u32,
        device_number: u32,
        dynamic_memory_bytes: u32,
        clock_hz: u64,
        call_table: u64,
        call_table_length: u64,
        hardware_warps: u64,
    }

    let Some(global) = found(program.loaded.global(c"__omp_rtl_device_environment"))? else {
        return Ok(None);
    };
    let (device, info) = (program.device(), program.device().info());
    // Device code does a binary search.
    calls.sort_unstable();
    let table = (!calls.is_empty()).then(|| device.upload(&calls)).transpose()?;
    let environment = DeviceEnvironment {
        debug_kind: settings.device_debug_kind,
        device_count: device_count as u32,
        device_number: device.number() as u32,
        dynamic_memory_bytes: settings.limits.shared_bytes,
        clock_hz: info.clock_hz,
        call_table: table.as_ref().map_or(0, Buffer::address),
        call_table_length: calls.len() as u64,
        hardware_warps: u64::from(info.compute_units)
            * u64::from(info.max_threads_per_unit / info.warp_size),
    };
    // An older runtime has only the first fields.
    let bytes = global.bytes.min(size_of_val(&environment));
    // SAFETY: both sides are large enough.
    unsafe {
        device.copy(
            Direction::ToDevice,
            global.address as usize,
            &raw const environment as usize,
            bytes,
        )
    }?;
    Ok(table)
}

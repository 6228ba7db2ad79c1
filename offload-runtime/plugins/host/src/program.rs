//! A loaded image, and its symbols.

use std::collections::HashMap;
use std::ffi::CStr;

use offload_plugin_api::{Global, Kernel, Program, Result};

use crate::elf::{ElfImage, Export, not_found};
use crate::intrinsics::Overrides;
use crate::relocatable;
use crate::shared_object::SharedObject;

pub struct HostProgram {
    /// Our own index, since `dlsym` gives no sizes, searches dependencies and takes the loader's
    /// lock.
    exports: HashMap<Box<[u8]>, Export>,
    /// Dropping it unloads the code.
    _code: Box<dyn Send + Sync>,
}

impl HostProgram {
    /// # Safety
    /// The image's constructors and destructors are safe to run.
    pub unsafe fn load(elf: &ElfImage<'_>, overrides: &Overrides) -> Result<Self> {
        if !elf.is_relocatable() {
            // SAFETY: the image's constructors and destructors may run.
            let object = unsafe { SharedObject::load(elf, overrides) }?;
            return Ok(Self::index(elf, object, |object, _, value| {
                Some(object.base.wrapping_add(value))
            }));
        }
        // SAFETY: the image's constructors and destructors may run.
        let module = unsafe { relocatable::load(elf.bytes(), overrides) }?;
        Ok(Self::index(elf, module, |module, name, _| {
            Some(module.symbol(str::from_utf8(name).ok()?)?.address() as usize)
        }))
    }

    fn index<C: Send + Sync + 'static>(
        elf: &ElfImage<'_>,
        code: C,
        locate: fn(&C, &[u8], usize) -> Option<usize>,
    ) -> Self {
        let exports = elf.exports().filter_map(|(name, export)| {
            Some((name.into(), Export { address: locate(&code, name, export.address)?, ..export }))
        });
        Self { exports: exports.collect(), _code: Box::new(code) }
    }

    fn find(&self, name: &CStr, is_function: bool) -> Option<&Export> {
        self.exports.get(name.to_bytes()).filter(|export| export.is_function == is_function)
    }
}

impl Program for HostProgram {
    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let export = self.find(name, true).ok_or_else(|| not_found("kernel", name))?;
        Ok(Kernel::new(export.address as _))
    }

    fn global(&self, name: &CStr) -> Result<Global> {
        let export = self.find(name, false).ok_or_else(|| not_found("variable", name))?;
        Ok(Global::new(export.address as _, export.bytes))
    }
}

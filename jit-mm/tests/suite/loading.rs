//! Shorthand for the tests of the loader.

use jit_mm::{LoadError, Loader, Module, Object};

use crate::support::tools::Compiled;
use crate::support::{self, process};

pub fn try_load(loader: &Loader<'_>, files: &[&Compiled]) -> Result<Module, LoadError> {
    process::open_library("libm.so.6");
    process::open_library("libstdc++.so.6");
    let objects: Vec<_> = files.iter().map(|file| Object::new(&file.name, &file.bytes)).collect();
    // SAFETY: the tests' programs are sound to run.
    unsafe { loader.load(&objects) }
}

pub fn load(files: &[&Compiled]) -> Module {
    try_load(&Loader::new(), files).unwrap_or_else(|error| panic!("{error}"))
}

pub fn address(module: &Module, name: &str) -> usize {
    module.symbol(name).unwrap_or_else(|| panic!("no `{name}`")).address() as usize
}

/// Calls an `int name(void)`.
pub fn call(module: &Module, name: &str) -> u32 {
    support::call(address(module, name))
}

/// Flags that change which relocations a compiler emits, and that should all work.
pub fn code_models(is_clang: bool) -> Vec<&'static str> {
    let mut all = vec![
        "-O0",
        "-O2 -g -ffunction-sections -fdata-sections",
        "-O2 -fno-plt -fpic",
        "-O2 -mcmodel=large -fno-pic",
    ];
    if cfg!(target_arch = "x86_64") {
        all.extend(["-O2 -mcmodel=large", "-O2 -mcmodel=medium"]);
    }
    if is_clang {
        all.push("-O2 -fno-use-init-array -Wa,--crel,--allow-experimental-crel");
    }
    all
}

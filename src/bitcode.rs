//! A type of its own and not a re-export, which cargo-semver-checks cannot follow into another crate.

use std::path::PathBuf;

use lto_import::cache::Cache;
use offload_runtime::{Compiler, DeviceInfo, Image, Result};

/// Compiles bitcode images for the host device and for NVIDIA GPUs.
///
/// [`offload_bitcode::BitcodeCompiler`] does the work, and has the details of each setting.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BitcodeCompiler(offload_bitcode::BitcodeCompiler);

impl BitcodeCompiler {
    /// No device libraries, no cache, and level 3.
    pub fn new() -> Self {
        Self::default()
    }

    /// With the settings of the environment, and a cache in the user's folder.
    pub fn from_env() -> Self {
        Self(offload_bitcode::BitcodeCompiler::from_env())
    }

    /// Adds a device library.
    pub fn library(self, path: impl Into<PathBuf>) -> Self {
        Self(self.0.library(path))
    }

    /// Uses no libLLVM but this file, or one in this folder.
    pub fn llvm(self, path: impl Into<PathBuf>) -> Self {
        Self(self.0.llvm(path))
    }

    /// Keeps compiled images in `cache`. Whoever can write to it decides what code runs.
    pub fn cache(self, cache: Cache) -> Self {
        Self(self.0.cache(cache))
    }

    /// Sets how much LLVM optimizes, from 0 to 3.
    pub fn opt_level(self, level: u8) -> Self {
        Self(self.0.opt_level(level))
    }

    /// Sends warnings to `handler` instead of standard error.
    pub fn on_warning(self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(self.0.on_warning(handler))
    }
}

impl Compiler for BitcodeCompiler {
    fn preview(&self, image: Image<'_>) -> Result<Option<Vec<u8>>> {
        self.0.preview(image)
    }

    unsafe fn compile(&self, image: Image<'_>, device: &DeviceInfo) -> Result<Vec<u8>> {
        // SAFETY: both have the trait's contract.
        unsafe { self.0.compile(image, device) }
    }
}

//! The plugin manager: which devices there are, and their numbers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use offload_plugin_api::client::StartedPlugin;
use offload_plugin_api::{Image, PluginRef, Result, environment};

use crate::plugins::{PluginSlot, Plugins, SkippedPlugin, Source};
use crate::sync::{PatientOnce, lock};
use crate::{Compiler, Device, invalid};

/// Chooses the plugins of a [`Runtime`]. Their devices are numbered in the order given, and of
/// two plugins with one name, the first is used.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    sources: Vec<Source>,
    compiler: Option<Box<dyn Compiler>>,
    largest_cached: Option<usize>,
}

impl RuntimeBuilder {
    /// Adds a plugin that is already in the process.
    pub fn plugin(mut self, plugin: PluginRef) -> Self {
        self.sources.push(Source::BuiltIn(Box::new(plugin)));
        self
    }

    /// Adds a plugin's shared library, or every `*.so` in a folder. Nothing is opened until a
    /// device is asked for.
    ///
    /// # Safety
    /// The libraries are safe to load, and those with an entry symbol keep the plugin ABI.
    pub unsafe fn plugin_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.push(Source::Path(path.into()));
        self
    }

    /// Adds the files and folders that `OFFLOAD_PLUGIN_PATH` lists, with colons between them.
    /// They are trusted as `LD_PRELOAD` is, and so a set-user-ID program gets none.
    pub fn plugins_from_env(mut self) -> Self {
        self.sources
            .extend(environment::paths("OFFLOAD_PLUGIN_PATH").into_iter().map(Source::Path));
        self
    }

    /// Sets what compiles the images that no plugin takes as they are.
    pub fn compiler(mut self, compiler: impl Compiler + 'static) -> Self {
        self.compiler = Some(Box::new(compiler));
        self
    }

    /// Keeps no freed block of more than this size for reuse. With 0, each block of device memory
    /// comes from the plugin with its exact size, and goes back when it is freed.
    pub fn largest_cached_block(mut self, bytes: usize) -> Self {
        self.largest_cached = Some(bytes);
        self
    }

    /// Makes the runtime, without touching any plugin.
    pub fn build(self) -> Runtime {
        Runtime(Arc::new(Shared {
            sources: self.sources,
            compiler: self.compiler,
            largest_cached: self.largest_cached.unwrap_or(usize::MAX),
            plugins: PatientOnce::default(),
            devices: Mutex::default(),
        }))
    }
}

impl std::fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RuntimeBuilder").field(&self.sources).finish()
    }
}

/// A set of plugins and their devices. Clones share it; separate runtimes share nothing.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    sources: Vec<Source>,
    compiler: Option<Box<dyn Compiler>>,
    largest_cached: usize,
    plugins: PatientOnce<Plugins>,
    /// In the order of their numbers. It only grows.
    devices: Mutex<Vec<Device>>,
}

impl Runtime {
    /// Starts with no plugins.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// Starts every plugin, and returns all devices in the order of their numbers.
    pub fn devices(&self) -> Vec<Device> {
        self.discover(|_| true, |_, _| true)
    }

    /// Opens the plugins' libraries, and returns the usable plugins without starting them.
    pub fn plugins(&self) -> Vec<PluginRef> {
        self.found_plugins().slots.iter().map(|slot| slot.plugin).collect()
    }

    /// The plugins that could not be loaded or started so far.
    pub fn skipped_plugins(&self) -> Vec<SkippedPlugin> {
        let failures = self.slots_so_far().iter().filter_map(PluginSlot::failure);
        self.rejected_plugins().iter().cloned().chain(failures).collect()
    }

    pub(crate) fn compiler(&self) -> Option<&dyn Compiler> {
        self.0.compiler.as_deref()
    }

    /// # Safety
    /// The image is trusted.
    pub(crate) unsafe fn compile(&self, image: Image<'_>, device: &Device) -> Result<Vec<u8>> {
        let compiler = self.compiler().ok_or_else(|| invalid("the runtime has no compiler"))?;
        // SAFETY: both functions have the same contract.
        unsafe { compiler.compile(image, device.info()) }
    }

    fn found_plugins(&self) -> &Plugins {
        // SAFETY: `plugin_path` is unsafe, and the environment is trusted.
        self.0.plugins.get_or_init(|| unsafe { Plugins::find(&self.0.sources) })
    }

    pub(crate) fn rejected_plugins(&self) -> &[SkippedPlugin] {
        self.0.plugins.get().map_or(&[], |plugins| &plugins.rejected)
    }

    pub(crate) fn slots_so_far(&self) -> &[PluginSlot] {
        self.0.plugins.get().map_or(&[], |plugins| &plugins.slots)
    }

    pub(crate) fn numbered_devices(&self) -> &Mutex<Vec<Device>> {
        &self.0.devices
    }

    /// Starts the plugins that are wanted, and returns those of their devices that are wanted.
    /// A device gets its number the first time that it is returned.
    pub(crate) fn discover(
        &self,
        wants_plugin: impl Fn(&PluginRef) -> bool,
        wants_device: impl Fn(&StartedPlugin, usize) -> bool,
    ) -> Vec<Device> {
        let wanted = self.found_plugins().slots.iter().filter(|slot| wants_plugin(&slot.plugin));
        let mut members = Vec::new();
        for plugin in wanted.filter_map(|slot| slot.start(self.0.largest_cached)) {
            let indexes = 0..plugin.started.devices().len();
            members.extend(
                indexes
                    .filter(|&index| wants_device(&plugin.started, index))
                    .map(|index| (plugin, index)),
            );
        }
        let mut numbered = lock(&self.0.devices);
        let mut found = Vec::new();
        for (plugin, index) in members {
            let number = numbered
                .iter()
                .position(|device| device.is(plugin, index))
                .unwrap_or(numbered.len());
            if number == numbered.len() {
                numbered.push(Device::new(plugin.clone(), index, number));
            }
            found.push(numbered[number].clone());
        }
        found.sort_by_key(Device::number);
        found
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Runtime").field(&self.0.sources).finish()
    }
}

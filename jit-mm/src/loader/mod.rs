//! The ELF object loader.
//!
//! Loading runs in phases, and each only reads the results of earlier ones: [`input`] checks
//! the objects, [`layout`] places their sections, [`symbols`] binds names, [`relocate`] asks
//! for [`tables`] and then patches the bytes, and [`link`] drives them. None runs loaded code;
//! [`module`] does. Every write goes through a bounds-checked slice of one section.

mod arch;
mod eh_frame;
mod error;
mod exports;
mod image;
mod input;
mod layout;
mod link;
mod memory;
mod module;
mod perf_map;
mod process;
mod relocate;
mod segment;
mod symbols;
mod tables;
mod thread_exit;
mod tls;

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;

pub use self::error::{LoadError, LoadErrorKind};
use self::memory::AnyManager;
pub use self::module::{Module, Symbol};
use crate::{MemoryManager, SectionManager};

/// A relocatable ELF object, as `cc -c` or `ld -r` writes it.
#[derive(Clone, Copy)]
pub struct Object<'data> {
    name: &'data str,
    bytes: &'data [u8],
}

impl<'data> Object<'data> {
    /// `name` appears in errors. `bytes` need no alignment, and are not used after loading.
    pub fn new(name: &'data str, bytes: &'data [u8]) -> Self {
        Self { name, bytes }
    }
}

type Resolver<'a> = dyn Fn(&str) -> Option<*const c_void> + Send + Sync + 'a;

/// Links objects into memory. Any number of threads may share one.
pub struct Loader<'a> {
    manager: Option<Arc<dyn AnyManager>>,
    resolver: Option<Box<Resolver<'a>>>,
    process_symbols: bool,
    perf_map: bool,
}

/// The options of a [`Loader`].
#[derive(Debug)]
#[must_use]
pub struct LoaderBuilder<'a>(Loader<'a>);

impl<'a> Loader<'a> {
    /// A loader that uses one process-wide [`SectionManager`] and the symbols of the process.
    pub fn new() -> Self {
        Self { manager: None, resolver: None, process_symbols: true, perf_map: false }
    }

    /// Starts from the options of [`new`](Self::new).
    pub fn builder() -> LoaderBuilder<'a> {
        LoaderBuilder(Self::new())
    }

    /// Links `objects` into one module, then runs their IFUNC resolvers and constructors.
    ///
    /// A name is looked up in the objects, then with the resolver, then in the process. After
    /// an error, nothing has run and nothing remains allocated.
    ///
    /// # Safety
    ///
    /// The objects' code is sound to run: constructors now, and destructors when the module is
    /// dropped or the process exits. What the resolver returns has the type that the objects
    /// expect, and outlives the module.
    pub unsafe fn load(&self, objects: &[Object<'_>]) -> Result<Module, LoadError> {
        let linked = link::link(self, objects)?;
        if let Some(functions) = &linked.functions {
            perf_map::append(functions).map_err(|cause| LoadError::system(objects, cause))?;
        }
        // SAFETY: the caller vouches for the code.
        unsafe { Module::start(linked) }.map_err(|cause| LoadError::system(objects, cause))
    }

    /// Reports whether `objects` would link. This runs none of their code, so it is safe with
    /// any bytes.
    pub fn check(&self, objects: &[Object<'_>]) -> Result<(), LoadError> {
        link::link(self, objects).map(drop)
    }

    fn manager(&self) -> Arc<dyn AnyManager> {
        static SHARED: OnceBox<Arc<dyn AnyManager>> = OnceBox::new();
        let shared = || SHARED.get_or_init(|| Box::new(Arc::new(SectionManager::new())));
        self.manager.as_ref().unwrap_or_else(shared).clone()
    }
}

impl<'a> LoaderBuilder<'a> {
    /// Sets where loaded modules get their memory.
    pub fn memory_manager(mut self, manager: impl MemoryManager + 'static) -> Self {
        self.0.manager = Some(Arc::new(manager));
        self
    }

    /// Supplies addresses for names that the objects do not define. For a thread-local
    /// variable, return the calling thread's copy, as `dlsym` does.
    ///
    /// It is also asked first for GNU-unique symbols, so that modules can share them.
    pub fn resolver(
        mut self,
        resolver: impl Fn(&str) -> Option<*const c_void> + Send + Sync + 'a,
    ) -> Self {
        self.0.resolver = Some(Box::new(resolver));
        self
    }

    /// Whether to look in the process's libraries after the resolver. On by default.
    pub fn process_symbols(mut self, enabled: bool) -> Self {
        self.0.process_symbols = enabled;
        self
    }

    /// Whether to list loaded functions in `/tmp/perf-PID.map`, where `perf report` finds their
    /// names. Off by default.
    pub fn perf_map(mut self, enabled: bool) -> Self {
        self.0.perf_map = enabled;
        self
    }

    /// Finishes the loader.
    pub fn build(self) -> Loader<'a> {
        self.0
    }
}

impl Default for Loader<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("process_symbols", &self.process_symbols)
            .field("perf_map", &self.perf_map)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("name", &self.name).finish_non_exhaustive()
    }
}

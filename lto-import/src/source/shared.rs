//! Modules that stay loaded, for many threads.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::{fmt, io};

use super::{Contents, OpenModule, Source};
use crate::error::Result;
use crate::read::{Layout, Wanted};

pub(super) struct Loaded {
    bytes: Vec<u8>,
    /// One for each [`Wanted`].
    layouts: [OnceLock<Result<Layout>>; 2],
}

impl Loaded {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn layout(&self, wanted: Wanted) -> Result<&Layout> {
        let layout =
            self.layouts[wanted as usize].get_or_init(|| Layout::read(&self.bytes, wanted));
        layout.as_ref().map_err(Clone::clone)
    }
}

/// Keeps every module of another source, so that each is read, checked and indexed once however
/// many threads import from it. Memory grows with the modules opened, until this is dropped.
///
/// A shared reference to it is a [`Source`], so each thread passes `&mut &shared`.
pub struct SharedSource<S> {
    inner: Mutex<S>,
    modules: RwLock<HashMap<String, Arc<Loaded>>>,
}

impl<S: Source> SharedSource<S> {
    /// Shares the modules of `inner`, which is asked for one at a time.
    pub fn new(inner: S) -> Self {
        Self { inner: Mutex::new(inner), modules: RwLock::default() }
    }

    fn find(&self, name: &str) -> Option<Arc<Loaded>> {
        self.modules.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    fn load(&self, name: &str) -> io::Result<Arc<Loaded>> {
        let mut inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have loaded it while this one waited.
        if let Some(loaded) = self.find(name) {
            return Ok(loaded);
        }
        let bytes = inner.open(name)?.as_ref().to_vec();
        let loaded = Arc::new(Loaded { bytes, layouts: Default::default() });
        let mut modules = self.modules.write().unwrap_or_else(PoisonError::into_inner);
        modules.insert(name.to_owned(), Arc::clone(&loaded));
        Ok(loaded)
    }
}

impl<S: Source> Source for &SharedSource<S> {
    fn open(&mut self, name: &str) -> io::Result<OpenModule<'_>> {
        let loaded = self.find(name).map_or_else(|| self.load(name), Ok)?;
        Ok(OpenModule(Contents::Shared(loaded)))
    }
}

impl<S> fmt::Debug for SharedSource<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSource").finish_non_exhaustive()
    }
}

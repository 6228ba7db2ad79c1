//! What each name of a session stands for. The table keeps no module loaded.

#![forbid(unsafe_code)]

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::gate::this_thread;
use super::replaceable::Replaceable;
use crate::fork::{Forkable, Shared};
use crate::loader::exports::{Claim, Definition, Exports};
use crate::loader::instance::{Home, Loaded, Remains};

/// A module, as the table knows it.
pub struct Owner {
    id: u64,
    name: Arc<str>,
    loaded: Weak<Loaded>,
    /// The thread that runs its constructors, and alone can see it until then. Zero afterwards.
    starter: AtomicU64,
}

impl Owner {
    pub fn set_started(&self) {
        self.starter.store(0, Ordering::Release);
    }

    fn is_visible(&self) -> bool {
        let starter = self.starter.load(Ordering::Acquire);
        (starter == 0 || starter == this_thread()) && self.loaded.strong_count() > 0
    }
}

enum Entry {
    Defined(Arc<Owner>, Definition),
    Replaceable(Arc<Replaceable>),
}

pub enum Found {
    Defined { definition: Definition, loaded: Arc<Loaded>, module: Arc<str> },
    Replaceable(Arc<Replaceable>),
}

#[derive(Default)]
struct State {
    entries: HashMap<Box<[u8]>, Entry>,
    /// `Some` once the session ends. From then on all memory stays until the last destructor has
    /// run, since an older module may call a newer one through a replaceable function.
    remains: Option<Vec<Remains>>,
}

impl Forkable for State {}

impl State {
    fn get(&self, name: &[u8]) -> Option<&Entry> {
        self.entries.get(name).filter(|entry| match entry {
            Entry::Defined(owner, _) => owner.is_visible(),
            Entry::Replaceable(_) => true,
        })
    }
}

pub struct Names(Shared<State>);

impl Names {
    pub fn new() -> Self {
        Self(Shared::new(State::default()))
    }

    pub fn find(&self, name: &[u8]) -> Option<Found> {
        Some(match self.0.lock().get(name)? {
            Entry::Defined(owner, definition) => Found::Defined {
                definition: *definition,
                loaded: owner.loaded.upgrade()?,
                module: owner.name.clone(),
            },
            Entry::Replaceable(function) => Found::Replaceable(function.clone()),
        })
    }

    pub fn replaceable(&self, name: &[u8]) -> Option<Arc<Replaceable>> {
        match self.0.lock().entries.get(name)? {
            Entry::Replaceable(function) => Some(function.clone()),
            Entry::Defined(..) => None,
        }
    }

    /// Whether a name has appeared that linking `exports` would have treated differently.
    pub fn conflict_with(&self, exports: &Exports) -> bool {
        let state = self.0.lock();
        exports.iter().any(|(name, Definition { claim, .. })| match state.get(name) {
            Some(Entry::Defined(..)) => claim == Claim::Sole,
            Some(Entry::Replaceable(_)) => claim != Claim::Body,
            None => false,
        })
    }

    /// Enters the names that are free, for this thread's eyes only.
    pub fn publish(&self, id: u64, name: &str, loaded: &Arc<Loaded>) -> Arc<Owner> {
        let starter = AtomicU64::new(this_thread());
        let owner =
            Arc::new(Owner { id, name: name.into(), loaded: Arc::downgrade(loaded), starter });
        let mut state = self.0.lock();
        for (name, definition) in loaded.exports.iter() {
            if state.get(name).is_none() {
                state.entries.insert(name.into(), Entry::Defined(owner.clone(), definition));
            }
        }
        owner
    }

    pub fn publish_replaceable(&self, name: &str, function: Replaceable) {
        let entry = Entry::Replaceable(Arc::new(function));
        self.0.lock().entries.insert(name.as_bytes().into(), entry);
    }

    pub fn keep_memory(&self) {
        self.0.lock().remains = Some(Vec::new());
    }
}

impl Home for Names {
    fn withdraw(&self, id: u64, exports: &Exports) {
        let entries = &mut self.0.lock().entries;
        for (name, _) in exports.iter() {
            if matches!(entries.get(name), Some(Entry::Defined(owner, _)) if owner.id == id) {
                entries.remove(name);
            }
        }
    }

    fn dispose(&self, remains: Remains) {
        let mut state = self.0.lock();
        if let Some(kept) = &mut state.remains {
            return kept.push(remains);
        }
        drop(state);
        drop(remains);
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        // Freeing takes other locks, so it must not be left to a `fork` that holds this one.
        let state = mem::take(&mut *self.0.lock());
        drop(state);
    }
}

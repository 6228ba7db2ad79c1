//! A device, opened at its first use, and its memory.

use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use offload_plugin_api::client::{OpenDevice, StartedPlugin};
use offload_plugin_api::{DeviceInfo, Direction, ErrorKind, MemoryKind, PluginRef, Result};

use crate::block_cache::{BlockCache, SizeClass, alignment_for};
use crate::images::Candidate;
use crate::sync::{PatientOnce, lock};
use crate::{Buffer, Queue, images};

/// A started plugin and its devices.
pub struct Family {
    name: &'static str,
    pub started: Arc<StartedPlugin>,
    members: Vec<Member>,
}

struct Member {
    open: PatientOnce<Arc<OpenDevice>>,
    cache: Mutex<BlockCache>,
}

impl Family {
    pub fn start(plugin: PluginRef) -> Result<Arc<Self>> {
        let started = StartedPlugin::start(&plugin)?;
        let member = |info: &DeviceInfo| Member {
            open: PatientOnce::default(),
            cache: Mutex::new(BlockCache::for_memory(info.memory_bytes)),
        };
        Ok(Arc::new(Self {
            name: plugin.name(),
            members: started.devices().iter().map(member).collect(),
            started,
        }))
    }

    pub fn caches(&self) -> impl Iterator<Item = &Mutex<BlockCache>> {
        self.members.iter().map(|member| &member.cache)
    }
}

impl Member {
    fn free_blocks(&self, blocks: Vec<usize>) -> Result<()> {
        let Some(open) = self.open.get() else { return Ok(()) };
        // SAFETY: the blocks came from this device, and nothing refers to them.
        let freed =
            blocks.into_iter().map(|block| unsafe { open.free(MemoryKind::Device, block as _) });
        freed.fold(Ok(()), Result::and)
    }

    fn trim(&self) -> Result<()> {
        let blocks = lock(&self.cache).drain();
        self.free_blocks(blocks)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.trim();
    }
}

/// One device of a [`Runtime`](crate::Runtime). It is opened at its first use.
#[derive(Clone)]
pub struct Device {
    family: Arc<Family>,
    index: usize,
    number: usize,
}

impl Device {
    pub(crate) fn new(family: Arc<Family>, index: usize, number: usize) -> Self {
        Self { family, index, number }
    }

    pub(crate) fn is(&self, family: &Arc<Family>, index: usize) -> bool {
        Arc::ptr_eq(&self.family, family) && self.index == index
    }

    /// Its number in its runtime, which never changes.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The name of its plugin.
    pub fn plugin_name(&self) -> &str {
        self.family.name
    }

    /// Its properties.
    #[inline]
    pub fn info(&self) -> &DeviceInfo {
        &self.family.started.devices()[self.index]
    }

    /// Allocates a buffer of `len` zeros.
    pub fn zeroed<T: Pod>(&self, kind: MemoryKind, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(self, kind, len)
    }

    /// Copies `values` into a new buffer in device memory.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        Buffer::upload(self, values)
    }

    /// Makes a queue, whose work runs beside the calling thread and other queues.
    pub fn queue(&self) -> Result<Queue> {
        Queue::new(self)
    }

    /// Gives back the freed memory that the device keeps for reuse. That also happens by itself
    /// before an allocation fails.
    pub fn trim(&self) -> Result<()> {
        self.member().trim()
    }

    pub(crate) fn started_plugin(&self) -> &StartedPlugin {
        &self.family.started
    }

    pub(crate) fn best_fit<'a>(
        &self,
        candidates: impl Iterator<Item = Candidate<'a>>,
    ) -> Option<Candidate<'a>> {
        images::best_fit(candidates, &self.family.started, self.index)
    }

    #[inline]
    fn member(&self) -> &Member {
        &self.family.members[self.index]
    }

    #[inline]
    pub(crate) fn open(&self) -> Result<&Arc<OpenDevice>> {
        self.member().open.get_or_try_init(|| {
            OpenDevice::open(&self.family.started, self.index)
                .map_err(|error| error.context(format_args!("cannot open {self}")))
        })
    }

    /// Tries again with empty caches if memory runs out. Devices of one plugin may share memory.
    pub(crate) fn retry_after_trim<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.family.members.iter().try_for_each(Member::trim)?;
                attempt()
            }
            result => result,
        }
    }

    /// Memory straight from the plugin, for callers that will not know its size when they free it.
    pub(crate) fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let open = self.open()?;
        self.retry_after_trim(|| open.allocate(kind, bytes, alignment_for(bytes)))
            .map(|address| address as usize)
    }

    /// # Safety
    /// `allocate` returned `address` for this `kind`, and nothing uses it.
    pub(crate) unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.open()?.free(kind, address as _) }
    }

    /// Device memory, from the cache if it has some.
    #[inline]
    pub(crate) fn take_block(&self, bytes: usize) -> Result<usize> {
        let class = SizeClass::of(bytes);
        match class.and_then(|class| lock(&self.member().cache).take(class)) {
            Some(block) => Ok(block),
            None => self.allocate(MemoryKind::Device, class.map_or(bytes, |class| class.bytes)),
        }
    }

    /// # Safety
    /// `take_block(bytes)` returned `block`, and nothing uses it.
    #[inline]
    pub(crate) unsafe fn return_block(&self, block: usize, bytes: usize) -> Result<()> {
        let member = self.member();
        let evicted = match SizeClass::of(bytes) {
            Some(class) => lock(&member.cache).put(class, block),
            None => vec![block],
        };
        if evicted.is_empty() { Ok(()) } else { member.free_blocks(evicted) }
    }

    /// # Safety
    /// Both ranges are valid where `direction` says.
    #[inline]
    pub(crate) unsafe fn copy(
        &self,
        direction: Direction,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.open()?.copy(None, direction, to as _, from as _, bytes) }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.family, other.index)
    }
}

impl Eq for Device {}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let DeviceInfo { name, triple, arch, .. } = self.info();
        write!(f, "device {} ({name}, {})", self.number, format!("{triple} {arch}").trim())
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

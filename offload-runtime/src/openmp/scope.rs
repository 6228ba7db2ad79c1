//! A device as one construct uses it. All its memory traffic passes here, and so past the observer.

use offload_plugin_api::{Direction, Result};

use super::observer::{Activity, Context, Data, Event, Observer};
use crate::block_cache::alignment_for;

pub struct Scope<'a> {
    pub context: Context<'a>,
    pub observer: Option<&'a dyn Observer>,
    /// Kernels use host memory in place, unless a clause says `close`.
    pub is_zero_copy: bool,
}

impl Scope<'_> {
    #[inline]
    pub fn notify<'e>(&self, event: impl FnOnce() -> Event<'e>) {
        if let Some(observer) = self.observer {
            std::hint::cold_path();
            observer.observe(&self.context, &event());
        }
    }

    #[inline]
    pub fn during<'e, T>(
        &self,
        activity: impl Fn() -> Activity<'e>,
        work: impl FnOnce() -> T,
    ) -> T {
        self.notify(|| Event::Begin(activity()));
        let result = work();
        self.notify(|| Event::End(activity()));
        result
    }

    /// Returns the device address for `data`, which lies `padding` bytes into a new block.
    #[inline]
    pub fn allocate(&self, data: Data, padding: usize) -> Result<usize> {
        let bytes = data.bytes + padding;
        self.notify(|| Event::Begin(Activity::Allocate(data)));
        let supplied = self
            .observer
            .and_then(|observer| observer.allocate(&self.context, bytes, alignment_for(bytes)));
        let address = supplied
            .map_or_else(|| self.context.device.take_block(bytes), Ok)
            .map(|block| block + padding);
        self.notify(|| {
            Event::End(Activity::Allocate(Data {
                address: *address.as_ref().unwrap_or(&0),
                ..data
            }))
        });
        address.map_err(|error| error.context(format_args!("cannot map {}", data.variable())))
    }

    /// # Safety
    /// `allocate` returned `data.address` for this size and padding, and nothing uses it.
    #[inline]
    pub unsafe fn free(&self, data: Data, padding: usize) -> Result<()> {
        let block = data.address - padding;
        self.during(
            || Activity::Free(data),
            || match self.observer.is_some_and(|observer| observer.free(&self.context, block)) {
                true => Ok(()),
                // SAFETY: the caller's promise.
                false => unsafe { self.context.device.return_block(block, data.bytes + padding) },
            },
        )
    }

    /// # Safety
    /// Both ranges of `data` are valid.
    #[inline]
    pub unsafe fn transfer(&self, direction: Direction, data: Data) -> Result<()> {
        let (to, from) = if direction == Direction::ToHost {
            (data.host, data.address)
        } else {
            (data.address, data.host)
        };
        self.during(
            || Activity::Transfer(direction, data),
            // SAFETY: the caller's promise.
            || unsafe { self.context.device.copy(direction, to, from, data.bytes) },
        )
        .map_err(|error| error.context(format_args!("cannot copy {}", data.variable())))
    }
}

impl Data {
    pub fn variable(&self) -> super::source::Variable {
        super::source::Variable { name: self.name, host: self.host, bytes: self.bytes }
    }
}

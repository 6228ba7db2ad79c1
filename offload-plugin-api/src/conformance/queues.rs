//! Checks of queues and events.
//!
//! Queues are declared after the memory that they use, so they are waited for before it goes.

use super::Checked;
use super::subject::{Subject, sample};
use crate::client::QueueHandle;
use crate::{Direction, Pattern};

/// Enough for a copy to be still running when the next command arrives.
const WORDS: u64 = 1 << 18;

pub(super) fn order(subject: &Subject<'_>) -> Checked {
    let mut words = sample(5, WORDS);
    let mut result = vec![0u64; words.len()];
    let (first, second) = (subject.upload(&result)?, subject.upload(&result)?);
    let (device, bytes) = (&subject.device, first.bytes);
    let queue = QueueHandle::create(device)?;
    let on = Some(&queue);
    unsafe {
        device.copy(on, Direction::ToDevice, first.address, words.as_ptr().cast(), bytes)?;
        device.fill(on, first.address.wrapping_add(bytes - 8), Pattern::U8(0), 8)?;
        device.copy(on, Direction::OnDevice, second.address, first.address, bytes)?;
        device.copy(on, Direction::ToHost, result.as_mut_ptr().cast(), second.address, bytes)?;
    }
    queue.synchronize()?;
    words[WORDS as usize - 1] = 0;
    require!(result == words, "commands ran out of order, or after the queue was synchronized");
    Ok(())
}

pub(super) fn events(subject: &Subject<'_>) -> Checked {
    let mut result = vec![0u64; WORDS as usize];
    let block = subject.upload(&result)?;
    let (device, bytes) = (&subject.device, block.bytes);
    let (producer, consumer) = (QueueHandle::create(device)?, QueueHandle::create(device)?);
    for round in 1..=8 {
        unsafe { device.fill(Some(&producer), block.address, Pattern::U8(round), bytes) }?;
    }
    // The event is dropped while the consumer may still wait for it.
    consumer.wait(&producer.record()?)?;
    let to = result.as_mut_ptr().cast();
    unsafe { device.copy(Some(&consumer), Direction::ToHost, to, block.address, bytes) }?;
    let done = consumer.record()?;
    done.synchronize()?;
    require!(done.is_reached()?, "an event is not reached after it was waited for");
    let last_fill = u64::from_ne_bytes([8; 8]);
    require!(result.iter().all(|&word| word == last_fill), "a queue did not wait for an event");
    Ok(())
}

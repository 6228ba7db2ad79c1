//! One cycle through Cranelift's provider trait, with this crate and with Cranelift's own.

use std::time::{Duration, Instant};

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider, SystemMemoryProvider};
use jit_mm_cranelift::MemoryProvider;

const ROUNDS: usize = 21;
const CYCLES: u32 = 1000;

#[cfg(target_arch = "x86_64")]
const RETURN_7: &[u8] = &[0xb8, 7, 0, 0, 0, 0xc3];
#[cfg(target_arch = "aarch64")]
const RETURN_7: &[u8] = &[0xe0, 0, 0x80, 0x52, 0xc0, 3, 0x5f, 0xd6];

fn time<P: JITMemoryProvider>(new: fn() -> P) -> Duration {
    let start = Instant::now();
    for _ in 0..CYCLES {
        let mut memory = new();
        let code = memory.allocate(256, 16, JITMemoryKind::Executable).unwrap();
        // SAFETY: the writes stay in their sections, and the code is a function of this type.
        unsafe {
            code.write_bytes(0xcc, 256);
            code.copy_from(RETURN_7.as_ptr(), RETURN_7.len());
            memory.allocate(64, 16, JITMemoryKind::ReadOnly).unwrap().write_bytes(1, 64);
            memory.allocate(64, 16, JITMemoryKind::Writable).unwrap().write_bytes(2, 64);
            memory.finalize(BranchProtection::None).unwrap();
            assert_eq!(std::mem::transmute::<*mut u8, extern "C" fn() -> u32>(code)(), 7);
            memory.free_memory();
        }
    }
    start.elapsed() / CYCLES
}

fn main() {
    let rounds = (0..ROUNDS).map(|_| (time(MemoryProvider::new), time(SystemMemoryProvider::new)));
    let (ours, theirs): (Vec<_>, Vec<_>) = rounds.unzip();
    let [ours, theirs] =
        [ours, theirs].map(|mut samples| *samples.select_nth_unstable(ROUNDS / 2).1);
    println!(
        "Cycle through the Cranelift adapter: {ours:.2?}; SystemMemoryProvider: {theirs:.2?}; {:.1}x faster",
        theirs.div_duration_f64(ours)
    );
}

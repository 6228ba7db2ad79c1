//! The allocator's functions. The checker learns from them where each block of the program ends, and
//! when it is gone. The next library that has them does the work.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{ALLOCATED, FREEING, tell};

macro_rules! allocator {
    ($(export $name:ident => $target:ident;)*) => { $(with_caller!($name => $target);)* };
}

allocator! {
    export malloc => on_malloc;
    export calloc => on_calloc;
    export realloc => on_realloc;
    export aligned_alloc => on_aligned_alloc;
    export memalign => on_memalign;
    export posix_memalign => on_posix_memalign;
    export free => on_free;
}

/// Calls the next function of this name. None has more than three words as arguments.
macro_rules! next {
    ($name:literal: $($argument:expr),*) => {{
        static ADDRESS: AtomicUsize = AtomicUsize::new(0);
        let mut arguments = [0; 3];
        arguments.iter_mut().zip([$($argument),*]).for_each(|(place, value)| *place = value);
        // SAFETY: the caller meant to make this call.
        unsafe { find($name, &ADDRESS)(arguments[0], arguments[1], arguments[2]) }
    }};
}

fn find(name: &CStr, known: &AtomicUsize) -> unsafe extern "C" fn(usize, usize, usize) -> usize {
    if known.load(Ordering::Relaxed) == 0 {
        // SAFETY: the name is a C string. From glibc 2.34, a search that succeeds allocates nothing.
        known.store(
            unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize,
            Ordering::Relaxed,
        );
    }
    // SAFETY: the C library has each of them.
    unsafe { std::mem::transmute(known.load(Ordering::Relaxed)) }
}

fn allocated(block: usize, bytes: usize, caller: usize) -> usize {
    if block != 0 {
        tell(ALLOCATED, block, bytes, caller);
    }
    block
}

unsafe extern "C" fn on_malloc(bytes: usize, _: usize, _: usize, caller: usize) -> usize {
    allocated(next!(c"malloc": bytes), bytes, caller)
}

unsafe extern "C" fn on_calloc(count: usize, each: usize, _: usize, caller: usize) -> usize {
    allocated(next!(c"calloc": count, each), count.wrapping_mul(each), caller)
}

unsafe extern "C" fn on_realloc(block: usize, bytes: usize, _: usize, caller: usize) -> usize {
    if block != 0 {
        tell(FREEING, block, 0, caller);
    }
    allocated(next!(c"realloc": block, bytes), bytes, caller)
}

unsafe extern "C" fn on_aligned_alloc(
    alignment: usize,
    bytes: usize,
    _: usize,
    caller: usize,
) -> usize {
    allocated(next!(c"aligned_alloc": alignment, bytes), bytes, caller)
}

unsafe extern "C" fn on_memalign(alignment: usize, bytes: usize, _: usize, caller: usize) -> usize {
    allocated(next!(c"memalign": alignment, bytes), bytes, caller)
}

unsafe extern "C" fn on_posix_memalign(
    block: *mut usize,
    alignment: usize,
    bytes: usize,
    caller: usize,
) -> c_int {
    let status = next!(c"posix_memalign": block as usize, alignment, bytes) as c_int;
    if status == 0 {
        // SAFETY: it has just been written.
        allocated(unsafe { *block }, bytes, caller);
    }
    status
}

unsafe extern "C" fn on_free(block: usize, _: usize, _: usize, caller: usize) {
    if block != 0 {
        tell(FREEING, block, 0, caller);
        next!(c"free": block);
    }
}

//! Destructors of C++ `thread_local` objects. The C library would call them at thread exit even
//! if their code were gone, because it knows nothing of our modules.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use once_cell::race::OnceBox;

use crate::fork::{Forkable, Shared};

/// Whatever keeps a module's code loaded.
type Instance = dyn Send + Sync;
type Destructor = unsafe extern "C" fn(usize);

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(destructor: Destructor, object: usize, library: usize) -> c_int;
}

#[derive(Default)]
struct Modules(BTreeMap<usize, Weak<Instance>>);

impl Forkable for Modules {}

fn modules() -> &'static Shared<Modules> {
    static MODULES: OnceBox<Shared<Modules>> = OnceBox::new();
    MODULES.get_or_init(|| Box::new(Shared::new(Modules::default())))
}

pub fn add_module(handle: usize, instance: Weak<Instance>) {
    modules().lock().0.insert(handle, instance);
}

pub fn remove_module(handle: usize) {
    modules().lock().0.remove(&handle);
}

struct Pending {
    destructor: Destructor,
    object: usize,
    handle: usize,
    /// Keeps the code loaded. It is `None` if the module is already running its destructors.
    _instance: Option<Arc<Instance>>,
}

thread_local! {
    static PENDING: ManuallyDrop<RefCell<Vec<Pending>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static IS_HOOKED: Cell<bool> = const { Cell::new(false) };
}

/// `__cxa_thread_atexit` for loaded code, with the module's handle added by a stub.
pub extern "C" fn register(
    destructor: Destructor,
    object: usize,
    _: usize,
    handle: usize,
) -> c_int {
    let instance = modules().lock().0.get(&handle).and_then(Weak::upgrade);
    PENDING.with(|pending| {
        pending.borrow_mut().push(Pending { destructor, object, handle, _instance: instance })
    });
    if IS_HOOKED.replace(true) {
        return 0;
    }
    // SAFETY: the last argument is an address in this library, which then stays loaded.
    unsafe { __cxa_thread_atexit_impl(at_thread_exit, 0, at_thread_exit as *const () as usize) }
}

extern "C" fn at_thread_exit(_: usize) {
    run(None);
    PENDING.with(|pending| pending.take());
    IS_HOOKED.set(false);
}

/// Runs this thread's destructors for one module or for all, newest first.
pub fn run(handle: Option<usize>) {
    let next = |pending: &ManuallyDrop<RefCell<Vec<Pending>>>| {
        let mut pending = pending.borrow_mut();
        let index =
            pending.iter().rposition(|entry| handle.is_none_or(|handle| entry.handle == handle))?;
        Some(pending.remove(index))
    };
    while let Some(entry) = PENDING.with(next) {
        // SAFETY: loaded code asked for this call, and its module is still there.
        unsafe { (entry.destructor)(entry.object) };
    }
}

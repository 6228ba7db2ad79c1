//! The observers that a user can turn on. Until one is on, the runtime has none.

mod fault;
mod ompt;

use std::sync::{MutexGuard, OnceLock};

use offload_plugin_api::environment;
use offload_runtime::openmp::observer::{Activity, Context, Event, Observer};
use offload_runtime::openmp::{OpenMp, Purpose};
use offload_tools::{Checker, CheckerState, Log, Profiler, ProfilerRecord};

use self::ompt::Tool;
use crate::settings;

struct Watchers {
    log: Log,
    tool: OnceLock<Tool>,
    profiler: OnceLock<Profiler>,
    checker: OnceLock<Checker>,
}

static WATCHERS: Watchers = Watchers {
    log: Log::new(),
    tool: OnceLock::new(),
    profiler: OnceLock::new(),
    checker: OnceLock::new(),
};

impl Observer for Watchers {
    fn observe(&self, context: &Context<'_>, event: &Event<'_>) {
        // A program did not ask for the runtime's own traffic, and LLVM's tools show none.
        if let Event::Begin(activity) | Event::End(activity) = event
            && let Activity::Allocate(data) | Activity::Free(data) | Activity::Transfer(_, data) =
                activity
            && data.purpose == Purpose::Runtime
        {
            return;
        }
        self.log.observe(context, event);
        self.tool.get().inspect(|tool| tool.observe(context, event));
        self.profiler.get().inspect(|profiler| profiler.observe(context, event));
        self.checker.get().inspect(|checker| checker.observe(context, event));
    }

    fn needs_completion(&self) -> bool {
        self.profiler.get().is_some() || self.checker.get().is_some()
    }

    fn allocate(&self, context: &Context<'_>, bytes: usize, alignment: usize) -> Option<usize> {
        self.checker.get()?.allocate(context, bytes, alignment)
    }

    fn free(&self, context: &Context<'_>, address: usize) -> bool {
        self.checker.get().is_some_and(|checker| checker.free(context, address))
    }
}

pub fn start_from_env(openmp: &OpenMp) {
    let lists_entries = settings::switch("OMPTARGET_DUMP_OFFLOAD_ENTRIES");
    WATCHERS.log.list_entries(lists_entries);
    set_info(openmp, settings::bit_mask("LIBOMPTARGET_INFO"));
    let profiler = profiler_from_env().map(|profiler| WATCHERS.profiler.get_or_init(|| profiler));
    let checker = settings::switch("OFFLOAD_CHECK").then(|| {
        fault::install_handler();
        WATCHERS.checker.get_or_init(Checker::default)
    });
    if lists_entries || profiler.is_some() || checker.is_some() {
        openmp.observe_with(&WATCHERS);
    }
}

fn profiler_from_env() -> Option<Profiler> {
    let path = |name| std::path::absolute(environment::trusted_value(name)?).ok();
    let shared = path("OFFLOAD_PROFILE").map(|path| Profiler::new(path, true));
    shared.or_else(|| Some(Profiler::new(path("LIBOMPTARGET_PROFILE")?, false)))
}

pub fn set_info(openmp: &OpenMp, flags: u32) {
    WATCHERS.log.set_flags(flags);
    if flags != 0 {
        openmp.observe_with(&WATCHERS);
    }
}

/// Asks libomp for the program's OMPT tool. It may take the dynamic loader's lock.
pub fn connect_tool(openmp: &'static OpenMp) {
    if let Some(tool) = Tool::connect(openmp) {
        WATCHERS.tool.get_or_init(|| tool);
        openmp.observe_with(&WATCHERS);
    }
}

/// The trace up to a fatal error is the one that a user most wants.
pub fn finish_before_abort() {
    WATCHERS.profiler.get().inspect(|profiler| profiler.finish());
}

/// Runs after the destructors of everything that links this library.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = {
    extern "C" fn finish() {
        finish_before_abort();
        WATCHERS.checker.get().inspect(|checker| checker.finish());
    }
    finish
};

/// The observers' locks, held across a fork.
pub struct Paused(
    Option<MutexGuard<'static, ProfilerRecord>>,
    Option<MutexGuard<'static, CheckerState>>,
);

pub fn pause() -> Paused {
    Paused(
        WATCHERS.profiler.get().map(Profiler::record),
        WATCHERS.checker.get().map(Checker::state),
    )
}

impl Paused {
    /// The parent reports what happened before the fork.
    pub fn resume_in_child(self) {
        if let Some(mut record) = self.0 {
            *record = ProfilerRecord::default();
        }
        if let Some(mut state) = self.1 {
            state.disown();
        }
    }
}

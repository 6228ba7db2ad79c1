//! `target` constructs. A result other than 0 makes the caller run the region on the host.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null;

use offload_runtime::openmp::{Ident, Items, MapType, Mapper, Name, RanOn, Region, Request, Site};

use super::construct;
use crate::process::openmp;
use crate::report::{fatal, or_fatal, warn};

/// The number of teams of a construct that has no `teams`.
const NO_TEAMS: i32 = -1;

#[repr(C)]
struct KernelArgs {
    version: u32,
    count: i32,
    items: Items,
    trip_count: u64,
    // The rest came with version 2.
    flags: u64,
    teams: [i32; 3],
    threads: [i32; 3],
    shared_bytes: u32,
}

thread_local! {
    /// The oldest forms get it from a call just before them.
    static TRIP_COUNT: Cell<u64> = const { Cell::new(0) };
}

#[inline]
fn request(mut teams: [i32; 3], threads: [i32; 3], trip_count: u64) -> Request {
    if teams[0] == NO_TEAMS {
        teams[0] = 1;
    }
    let wish = |count: i32| count.max(0) as u32;
    Request { teams: teams.map(wish), threads: threads.map(wish), trip_count, ..Request::default() }
}

#[inline(never)]
unsafe fn target(
    ident: *const Ident,
    device: i64,
    count: i32,
    items: &Items,
    region: &Region,
) -> i32 {
    let construct = unsafe { construct(ident, device, count, items) };
    match or_fatal(construct.site, unsafe { openmp().target(construct, region) }) {
        RanOn::Device => 0,
        RanOn::Host => -1,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel(
    ident: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    id: usize,
    args: *const KernelArgs,
) -> i32 {
    unsafe {
        let (version, trip_count) = ((*args).version, (*args).trip_count);
        let request = match version {
            0 | 1 => request([teams, 0, 0], [threads, 0, 0], trip_count),
            2 | 3 => Request {
                shared_bytes: (*args).shared_bytes,
                ..request((*args).teams, (*args).threads, trip_count)
            },
            _ => fatal(
                Some(Site::new(ident)),
                format_args!(
                    "the compiler passed kernel arguments of version {version}, and only 1 to 3 are known"
                ),
            ),
        };
        target(
            ident,
            device,
            (*args).count,
            &(*args).items,
            &Region { id, request, takes_environment: version >= 3 },
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_nowait(
    ident: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    id: usize,
    args: *const KernelArgs,
) -> i32 {
    unsafe { __tgt_target_kernel(ident, device, teams, threads, id, args) }
}

/// Defines forms from before `__tgt_target_kernel`, given the parameters that each has.
macro_rules! older_forms {
    ($(export $name:ident($(mappers $ident:ident $names:ident $mappers:ident)?; $($teams:ident $threads:ident)?);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($ident: *const Ident,)?
            device: i64,
            id: usize,
            count: i32,
            bases: *mut usize,
            starts: *const usize,
            sizes: *const i64,
            types: *const MapType,
            $($names: *const Name, $mappers: *const Option<Mapper>,)?
            $($teams: i32, $threads: i32,)?
        ) -> i32 {
            let (ident, names, mappers) = ($(($ident, $names, $mappers),)? (null::<Ident>(), null::<Name>(), null::<Option<Mapper>>()),).0;
            let (teams, threads) = ($(($teams, $threads),)? (NO_TEAMS, 0),).0;
            let request = request([teams, 0, 0], [threads, 0, 0], TRIP_COUNT.take());
            let items = Items { bases, starts, sizes, types, names, mappers };
            unsafe { target(ident, device, count, &items, &Region { id, request, takes_environment: false }) }
        }
    )*};
}

older_forms! {
    export __tgt_target(;);
    export __tgt_target_nowait(;);
    export __tgt_target_teams(; teams threads);
    export __tgt_target_teams_nowait(; teams threads);
    export __tgt_target_mapper(mappers ident names mappers;);
    export __tgt_target_nowait_mapper(mappers ident names mappers;);
    export __tgt_target_teams_mapper(mappers ident names mappers; teams threads);
    export __tgt_target_teams_nowait_mapper(mappers ident names mappers; teams threads);
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount(_device: i64, trip_count: u64) {
    TRIP_COUNT.set(trip_count);
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount_mapper(_: *const Ident, _device: i64, trip_count: u64) {
    TRIP_COUNT.set(trip_count);
}

/// libomp polls a target task's unfinished work with this. Ours has ended when its task returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_nowait_query(handle: *mut *mut c_void) {
    if let Some(handle) = unsafe { handle.as_mut() } {
        *handle = std::ptr::null_mut();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_activate_record_replay() -> i32 {
    warn(&"kernel record and replay is unsupported");
    -1
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_target_kernel_replay() -> i32 {
    __tgt_activate_record_replay()
}

//! What the host's code says of a launch.

use offload_plugin_api::Result;

use super::items::Items;
use crate::invalid;

/// The number of teams of a construct that has no `teams`.
const NO_TEAMS: i32 = -1;
const NOWAIT: u64 = 1;

/// What a construct asks for. Zero is no wish.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    pub trip_count: u64,
    pub shared_bytes: u32,
    /// See [`Launch::packed_bytes`](offload_plugin_api::Launch::packed_bytes).
    pub packed_bytes: usize,
}

impl Request {
    #[inline]
    fn new(mut teams: [i32; 3], threads: [i32; 3], trip_count: u64) -> Self {
        if teams[0] == NO_TEAMS {
            teams[0] = 1;
        }
        let wish = |count: i32| count.max(0) as u32;
        Self { teams: teams.map(wish), threads: threads.map(wish), trip_count, ..Self::default() }
    }
}

/// The code of a `target` construct.
#[derive(Clone, Copy)]
pub struct Region {
    /// The host address that stands for it in its library's table.
    pub id: usize,
    pub request: Request,
    /// The kernel's first parameter is its launch environment.
    pub takes_environment: bool,
}

impl Region {
    /// For the forms from before kernel arguments had a version. Some have no teams and threads.
    pub fn older(id: usize, shape: Option<[i32; 2]>, trip_count: u64) -> Self {
        let [teams, threads] = shape.unwrap_or([NO_TEAMS, 0]);
        let request = Request::new([teams, 0, 0], [threads, 0, 0], trip_count);
        Self { id, request, takes_environment: false }
    }
}

/// The last argument of `__tgt_target_kernel`.
#[repr(C)]
pub struct KernelArgs {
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

impl KernelArgs {
    /// The items, their number, the region, and whether the construct has `nowait`.
    ///
    /// # Safety
    /// `args` has the fields of its version for `'a`.
    #[inline]
    pub unsafe fn read<'a>(
        args: *const Self,
        id: usize,
        shape: [i32; 2],
    ) -> Result<(&'a Items, i32, Region, bool)> {
        // SAFETY: no field is read before the version says that it is there.
        unsafe {
            let (region, flags) = match (*args).version {
                0 | 1 => (Region::older(id, Some(shape), (*args).trip_count), 0),
                version @ (2 | 3) => {
                    let Self { teams, threads, trip_count, shared_bytes, flags, .. } = *args;
                    let request =
                        Request { shared_bytes, ..Request::new(teams, threads, trip_count) };
                    (Region { id, request, takes_environment: version == 3 }, flags)
                }
                version => {
                    return Err(invalid(format!(
                        "the compiler passed kernel arguments of version {version}, and only 1 to 3 are known"
                    )));
                }
            };
            Ok((&(*args).items, (*args).count, region, flags & NOWAIT != 0))
        }
    }
}

/// The parameters of a CUDA-style kernel, laid out as in a C structure.
#[repr(C)]
pub struct PackedParameters {
    bytes: usize,
    data: *const u8,
}

impl PackedParameters {
    /// # Safety
    /// `this` is null, or is valid with its data for `'a`.
    pub unsafe fn read<'a>(this: *const Self) -> &'a [u8] {
        // SAFETY: the data has the size that it states.
        unsafe {
            match this.as_ref() {
                Some(&Self { bytes: bytes @ 1.., data }) => std::slice::from_raw_parts(data, bytes),
                _ => &[],
            }
        }
    }
}

//! Data constructs and user-defined mappers.
//!
//! The compiler wraps a `nowait` construct in a task that libomp runs on a helper thread, once its
//! dependences are met. So here those forms are the same as the others, and their trailing
//! dependence lists are not read.

use std::ffi::c_void;
use std::ptr::null;

use offload_runtime::openmp::{self, Ident, Items, MapType, Mapper, Name};

use super::construct;
use crate::process::openmp;
use crate::report::or_fatal;

/// Defines the four forms of a data construct. The two oldest have no source location or mappers.
macro_rules! data_construct {
    ($method:ident: $(export $mapper_form:ident),*; $(export $old_form:ident),*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $mapper_form(
            ident: *const Ident,
            device: i64,
            count: i32,
            bases: *mut usize,
            starts: *const usize,
            sizes: *const i64,
            types: *const MapType,
            names: *const Name,
            mappers: *const Option<Mapper>,
        ) {
            unsafe { $method(ident, device, count, &Items { bases, starts, sizes, types, names, mappers }) }
        })*

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $old_form(
            device: i64,
            count: i32,
            bases: *mut usize,
            starts: *const usize,
            sizes: *const i64,
            types: *const MapType,
        ) {
            let items = Items { bases, starts, sizes, types, names: null(), mappers: null() };
            unsafe { $method(null(), device, count, &items) }
        })*

        #[inline(never)]
        unsafe fn $method(ident: *const Ident, device: i64, count: i32, items: &Items) {
            let construct = unsafe { construct(ident, device, count, items) };
            or_fatal(construct.site, unsafe { openmp().$method(construct) });
        }
    };
}

data_construct! {
    enter_data:
    export __tgt_target_data_begin_mapper,
    export __tgt_target_data_begin_nowait_mapper;
    export __tgt_target_data_begin,
    export __tgt_target_data_begin_nowait
}

data_construct! {
    exit_data:
    export __tgt_target_data_end_mapper,
    export __tgt_target_data_end_nowait_mapper;
    export __tgt_target_data_end,
    export __tgt_target_data_end_nowait
}

data_construct! {
    update:
    export __tgt_target_data_update_mapper,
    export __tgt_target_data_update_nowait_mapper;
    export __tgt_target_data_update,
    export __tgt_target_data_update_nowait
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_mapper_num_components(handle: *mut c_void) -> i64 {
    unsafe { openmp::component_count(handle) as i64 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_push_mapper_component(
    handle: *mut c_void,
    base: usize,
    start: usize,
    size: i64,
    map_type: MapType,
    name: Name,
) {
    unsafe { openmp::push_component(handle, base, start, size, map_type, name) }
}

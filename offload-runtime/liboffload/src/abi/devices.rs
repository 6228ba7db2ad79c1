//! Starting, ending, and finding devices.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::{memory, queues};
use crate::entry::entry_points;
use crate::error::{handle, pointer};
use crate::info::{self, Out};
use crate::platform::{self, Device, Platform};
use crate::state;

entry_points! {
    fn export olInit export olInitWithCodeLoc() {
        state::add_user();
        Ok(())
    }

    fn export olShutDown export olShutDownWithCodeLoc() {
        if state::remove_user() {
            queues::wait_for_destroyed();
            memory::release_all();
        }
        Ok(())
    }

    fn export olIterateDevices export olIterateDevicesWithCodeLoc(
        visit: Option<unsafe extern "C" fn(&Device, *mut c_void) -> bool>,
        data: *mut c_void,
    ) {
        let visit = pointer(visit)?;
        // SAFETY: the caller gave this function for this data.
        let _ = platform::devices()?.iter().all(|device| unsafe { visit(device, data) });
        Ok(())
    }

    fn export olGetDeviceInfo export olGetDeviceInfoWithCodeLoc(
        device: Option<&Device>,
        which: u32,
        room: usize,
        out: Option<NonNull<u8>>,
    ) {
        // SAFETY: the header asks for that room.
        unsafe { info::value(handle(device), |it| it.info(which), room, out) }
    }

    fn export olGetDeviceInfoSize export olGetDeviceInfoSizeWithCodeLoc(
        device: Option<&Device>,
        which: u32,
        out: Out<'_, usize>,
    ) {
        info::size(handle(device), |it| it.info(which), out)
    }

    fn export olGetPlatformInfo export olGetPlatformInfoWithCodeLoc(
        platform: Option<&Platform>,
        which: u32,
        room: usize,
        out: Option<NonNull<u8>>,
    ) {
        // SAFETY: the header asks for that room.
        unsafe { info::value(handle(platform), |it| it.info(which), room, out) }
    }

    fn export olGetPlatformInfoSize export olGetPlatformInfoSizeWithCodeLoc(
        platform: Option<&Platform>,
        which: u32,
        out: Out<'_, usize>,
    ) {
        info::size(handle(platform), |it| it.info(which), out)
    }
}

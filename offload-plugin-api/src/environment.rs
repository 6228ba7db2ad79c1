//! Settings in the environment, read in one way by the runtime and the built-in plugins.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Whether this is a set-user-ID program or the like, whose caller must not steer it.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::c_ulong;
        const AT_SECURE: c_ulong = 23;
        unsafe extern "C" {
            safe fn getauxval(kind: c_ulong) -> c_ulong;
        }
        getauxval(AT_SECURE) != 0
    }
    #[cfg(not(target_os = "linux"))]
    false
}

fn trim(text: &OsStr) -> Option<OsString> {
    // SAFETY: only ASCII is cut off.
    let text = unsafe { OsStr::from_encoded_bytes_unchecked(text.as_encoded_bytes().trim_ascii()) };
    (!text.is_empty()).then(|| text.into())
}

/// A variable without the spaces and line ends around it. An empty one is not set.
pub fn value(name: &str) -> Option<OsString> {
    trim(&std::env::var_os(name)?)
}

/// For one that names code to run or files to write.
pub fn trusted_value(name: &str) -> Option<OsString> {
    value(name).filter(|_| !is_privileged())
}

/// A trusted list, as in `PATH`.
pub fn paths(name: &str) -> Vec<PathBuf> {
    let list = trusted_value(name).unwrap_or_default();
    std::env::split_paths(&list).filter_map(|path| Some(trim(path.as_os_str())?.into())).collect()
}

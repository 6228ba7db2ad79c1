//! Settings from the environment. A malformed one gets a warning and counts as unset.

use offload_runtime::openmp::{Limits, Policy, Settings};
use offload_tools::warn;

fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = std::env::var_os(name)?;
    let value = value.to_string_lossy();
    let text = Some(value.trim()).filter(|text| !text.is_empty())?;
    let parsed = parse(&text.to_ascii_lowercase());
    if parsed.is_none() {
        warn(&format_args!("ignoring {name}={value:?}: expected {expected}"));
    }
    parsed
}

pub fn switch(name: &str) -> bool {
    let parse = |text: &str| match text {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    };
    read(name, "1, 0, true, false, on, off, yes or no", parse).unwrap_or(false)
}

/// -1 sets every bit.
pub fn bit_mask(name: &str) -> u32 {
    let parse = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().or_else(|| text.parse().ok().map(i32::cast_unsigned)),
    };
    read(name, "a 32-bit mask in decimal or 0x hexadecimal", parse).unwrap_or(0)
}

pub fn count(name: &str) -> u32 {
    read(name, "a whole number from 0 up", |text| text.parse::<i32>().ok()?.try_into().ok())
        .unwrap_or(0)
}

pub fn from_env() -> Settings {
    let policy = read("OMP_TARGET_OFFLOAD", "mandatory, disabled or default", |text| match text {
        "mandatory" => Some(Policy::Mandatory),
        "disabled" => Some(Policy::Disabled),
        "default" => Some(Policy::Default),
        _ => None,
    });
    Settings {
        policy: policy.unwrap_or_default(),
        zero_copy: switch("OMPX_APU_MAPS"),
        limits: Limits {
            teams: count("OMP_NUM_TEAMS"),
            threads: count("OMP_TEAMS_THREAD_LIMIT"),
            shared_bytes: count("LIBOMPTARGET_SHARED_MEMORY_SIZE"),
        },
        device_debug_kind: bit_mask("LIBOMPTARGET_DEVICE_RTL_DEBUG"),
        warn,
    }
}

//! Builds the conformance kit's kernels as an object file, and runs the kit on this plugin.

use std::error::Error;
use std::process::Command;

use offload_plugin_api::{Image, conformance};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("kernels.c"), conformance::KERNEL_SOURCE)?;
    if !Command::new("cc")
        .args(["-c", "-fPIC", "kernels.c"])
        .current_dir(&folder)
        .status()?
        .success()
    {
        return Err("cc could not build the kernels".into());
    }
    let object = std::fs::read(folder.path().join("kernels.o"))?;
    // SAFETY: the image holds the kit's kernels.
    let report =
        unsafe { conformance::run(&offload_plugin_host::plugin(), Some(Image::new(&object))) };
    print!("{report}");
    if report.passed() { Ok(()) } else { Err("a check failed".into()) }
}

//! The folder that users unpack: the command, the OpenMP library and the C headers.

use std::path::PathBuf;

use anyhow::Result;
use xshell::Shell;

use crate::{codegen, workspace};

pub fn build(sh: &Shell) -> Result<PathBuf> {
    let offload = workspace::build_release(sh)?;
    let dist = workspace::target_dir().join("dist");
    sh.remove_path(&dist)?;
    let [bin, lib, include] = ["bin", "lib", "include"].map(|name| sh.create_dir(dist.join(name)));
    let (lib, include) = (lib?, include?);
    sh.copy_file(&offload, bin?)?;
    sh.copy_file(
        offload.with_file_name("libomptarget-offload-kit"),
        lib.join("libomptarget.so.22.1"),
    )?;
    // One file under both names, so that libraries from both compilers share one runtime.
    std::os::unix::fs::symlink("libomptarget.so.22.1", lib.join("libomptarget.so.19.1"))?;
    for (folder, _, header) in codegen::HEADERS {
        sh.copy_file(format!("{folder}/{header}"), &include)?;
    }
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        sh.copy_file(licence, &dist)?;
    }
    Ok(dist)
}

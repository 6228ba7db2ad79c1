//! Where things are in the checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{MetadataCommand, Package};
use xshell::{Shell, cmd};

pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A shell in the root of the checkout.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Builds the facade's programs with optimization, and returns the path of `offload`.
pub fn build_release(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --package offload-kit").run()?;
    Ok(target_dir().join("release/offload"))
}

/// The crates that are published.
pub fn crates() -> Result<Vec<Package>> {
    let mut crates = MetadataCommand::new().current_dir(root()).no_deps().exec()?.packages;
    crates.retain(|package| package.publish.is_none());
    Ok(crates)
}

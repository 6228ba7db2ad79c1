//! Finding a folder that holds the OpenMP library under the names that programs ask for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::user_folder;

pub const SONAMES: [&str; 2] = ["libomptarget.so.22.1", "libomptarget.so.19.1"];
/// The library's name as Cargo builds and installs it, beside the command.
const CARGO_NAME: &str = "libomptarget-offload-kit";

pub fn folder() -> Result<PathBuf> {
    let command = std::env::current_exe().context("cannot tell where `offload` is")?;
    let bin = command.parent().unwrap_or(&command);
    let beside = bin.join(CARGO_NAME);
    if beside.is_file() {
        return link_folder(&beside);
    }
    let lib = bin.with_file_name("lib");
    let Some(library) = unpacked_library(&lib) else {
        bail!(
            "the OpenMP library is neither {} nor in {}; install offload-kit again",
            beside.display(),
            lib.display()
        );
    };
    if suits_the_loader(&lib) { Ok(lib) } else { link_folder(&library) }
}

/// Only ours answers to both names, so a library of LLVM's in the same place is not taken for it.
fn unpacked_library(lib: &Path) -> Option<PathBuf> {
    let [new, old] = SONAMES.map(|name| lib.join(name));
    let size = |path: &Path| Some(path.metadata().ok()?.len());
    (size(&new)? == size(&old)?).then_some(new)
}

/// The loader's lists have no way to quote their separators.
fn suits_the_loader(folder: &Path) -> bool {
    !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b":; $".contains(byte))
}

/// Makes links to `library` in the user's cache, or failing that in the temporary folder.
fn link_folder(library: &Path) -> Result<PathBuf> {
    let cache = user_folder::cache().filter(|cache| suits_the_loader(cache));
    match cache.map(|cache| link_in(&cache, library)) {
        Some(Ok(folder)) => Ok(folder),
        _ => {
            let root = user_folder::temporary();
            link_in(&root, library).with_context(|| {
                format!("cannot make links to the OpenMP library in {}", root.display())
            })
        }
    }
}

fn link_in(root: &Path, library: &Path) -> Result<PathBuf> {
    ensure!(
        suits_the_loader(root),
        "the dynamic loader cannot search a path with `:`, `;`, `$` or a space"
    );
    user_folder::make_private(root)?;
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let folder = root.join(format!("links-v1/{:016x}", hasher.finish()));
    user_folder::make_private(&folder)?;
    for link in SONAMES.map(|name| folder.join(name)) {
        match symlink(library, &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                ensure!(link.read_link()? == library, "{} leads elsewhere", link.display());
            }
            result => result?,
        }
    }
    Ok(folder)
}

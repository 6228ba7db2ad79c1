//! The README's first command.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo run --quiet --package offload-runtime --example saxpy").quiet().run()?)
}

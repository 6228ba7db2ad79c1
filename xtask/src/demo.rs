//! The README's first command.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell) -> Result<()> {
    let features = ["--no-default-features", "--features=bitcode"];
    Ok(cmd!(sh, "cargo run --quiet --package offload-kit {features...} --example bitcode_kernel")
        .quiet()
        .run()?)
}

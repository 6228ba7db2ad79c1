//! The measurement lives with its crate, because it links the code that it measures.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools;

pub fn run(sh: &Shell) -> Result<()> {
    tools::install_pocl(sh)?;
    Ok(cmd!(sh, "cargo bench --quiet --package offload-plugin-opencl --bench launch").run()?)
}

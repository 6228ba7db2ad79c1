//! The measurements live with their crates, because they link the code that they measure.

use anyhow::Result;
use xshell::{Shell, cmd};

/// jit-mm beside SectionMemoryManager, JITLink, LLJIT, `__register_frame` and cranelift-jit.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask bench jit cycle load")]
pub struct Args {
    /// What to measure. The default is everything.
    #[arg(value_parser = ["cycle", "live", "load", "session", "throw", "cranelift"])]
    measures: Vec<String>,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let everything = self.measures.is_empty();
        let (cranelift, llvm): (Vec<_>, Vec<_>) =
            self.measures.iter().partition(|name| *name == "cranelift");
        if everything || !llvm.is_empty() {
            cmd!(
                sh,
                "cargo bench --quiet --package jit-mm --all-features --bench peers -- {llvm...}"
            )
            .run()?;
        }
        if everything || !cranelift.is_empty() {
            cmd!(sh, "cargo bench --quiet --package jit-mm-cranelift --bench cycle").run()?;
        }
        Ok(())
    }
}

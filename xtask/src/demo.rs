//! The README's first command.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell) -> Result<()> {
    let demos: [(&str, &[&str]); 2] = [
        (
            "A Rust kernel, compiled from bitcode for the host device",
            &["--no-default-features", "--features=bitcode", "--example=bitcode_kernel"],
        ),
        ("A PTX kernel, on the GPU simulator", &["--package=ptx-sim", "--example=histogram"]),
    ];
    for (title, example) in demos {
        println!("== {title}");
        cmd!(sh, "cargo run --quiet {example...}").quiet().run()?;
    }
    Ok(())
}

//! What a release promised must still hold.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace;

/// Fail if the Rust API, or a frozen C header, breaks what a revision offered.
#[derive(clap::Args)]
pub struct Args {
    /// The release to compare with, as git names it.
    #[arg(value_name = "REV")]
    revision: String,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let (revision, frozen) =
            (&self.revision, ["offload-plugin-api/tests/frozen", "tests/released/*/*"]);
        let changed = cmd!(
            sh,
            "git diff --name-only --no-renames --diff-filter=MD {revision} -- {frozen...}"
        )
        .read()?;
        ensure!(changed.is_empty(), "what a release wrote has changed:\n{changed}");
        cmd!(sh, "cargo semver-checks --version")
            .quiet()
            .ignore_stderr()
            .run()
            .context("this needs `cargo install --locked cargo-semver-checks`")?;
        // Whatever the version numbers say, only additions are allowed.
        let scope = ["--workspace", "--all-features", "--release-type=minor"];
        let manifests = cmd!(sh, "git grep -h ^name {revision} -- *Cargo.toml").quiet().read()?;
        let newer = workspace::crates()?
            .into_iter()
            .filter(|it| !manifests.lines().any(|line| line == format!("name = \"{}\"", it.name)))
            .map(|it| format!("--exclude={}", it.name));
        Ok(cmd!(sh, "cargo semver-checks {scope...} {newer...} --baseline-rev {revision}").run()?)
    }
}

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _sh: &xshell::Shell) -> anyhow::Result<()> {
        Ok(())
    }
}

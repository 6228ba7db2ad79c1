//! Whether a compile under a launcher was the one that its key describes. It runs with `-v`, and so
//! gives an account of itself.

use super::compiler::Compiler;

/// Parts of the lines of that account.
const ACCOUNT: [&str; 15] = [
    " (in-process)",
    " -cc1 ",
    "Build config: ",
    "Candidate multilib: ",
    "Configuration file: ",
    "Found CUDA installation",
    "Found HIP installation",
    "Found candidate GCC installation",
    "InstalledDir: ",
    "Selected GCC installation",
    "Selected multilib: ",
    "Target: ",
    "Thread model: ",
    "clang version ",
    "configuration file directory: ",
];

/// Fails with the difference between what would run `here` and what the launched compile `printed`.
pub fn compare(here: &Compiler, printed: &str) -> Result<(), String> {
    let there = Compiler::parse(printed);
    let version = here.notes.iter().find(|line| line.contains(" version "));
    if there.steps.is_empty() {
        Err("the launcher does not pass on what the compiler prints".into())
    } else if !version.is_some_and(|version| there.notes.iter().any(|line| line.ends_with(version)))
    {
        Err("the launcher ran another compiler than this machine's".into())
    } else if there.steps != here.steps {
        Err("the launcher changed the compile".into())
    } else {
        Ok(())
    }
}

pub fn without_account(printed: &str) -> String {
    let is_account = |line: &&str| ACCOUNT.iter().any(|part| line.contains(part));
    printed.split_inclusive('\n').filter(|line| !is_account(line)).collect()
}

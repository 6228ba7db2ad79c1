//! OpenMP programs, built by clang 22 and 19, on our library and on LLVM's.

mod bitcode;
mod commands;
mod directives;
mod harness;
mod suite;
mod tools;

use libtest_mimic::{Arguments, Trial};

use crate::harness::Compiler;

/// A test that needs a compiler. Without it, the test fails in CI, and elsewhere is ignored.
fn trial(name: String, compiler: Compiler, test: impl FnOnce() + Send + 'static) -> Trial {
    let missing = compiler.missing_part();
    let is_skipped = missing.is_some() && std::env::var_os("CI").is_none();
    if let Some(missing) = missing.as_ref().filter(|_| is_skipped) {
        eprintln!("skipped {name}: {missing} is missing; run `cargo xtask test --install-tools`");
    }
    Trial::test(name, move || match missing {
        Some(missing) => Err(format!("{missing} is missing").into()),
        None => {
            test();
            Ok(())
        }
    })
    .with_ignored_flag(is_skipped)
}

/// Names each function after its module and itself.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("openmp::");
            let compiler = crate::harness::Compiler::Clang22;
            vec![$(crate::trial(format!("{module}::{}", stringify!($test)), compiler, $test)),*]
        }
    };
}
use trials;

fn main() {
    let trials = [suite::trials(), bitcode::trials(), commands::trials(), tools::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}

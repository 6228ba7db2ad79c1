//! clang 23's layouts on a GPU. No device runtime is packaged for it, so the PTX is written by hand.

use std::process::Command;

use crate::rig::{ABORTED, expect, output_of, rig, root, support};
use crate::support::succeed;

#[test]
fn kernels_get_their_environment_last_with_a_slot_for_each_team() {
    let Some(rig) = rig() else { return };
    let (program, lib) = (rig.folder.join("clang_23"), "/usr/lib/llvm-22/lib");
    let mut clang = Command::new("clang-22");
    clang.args(["-Wall", "-Wextra", "-Werror", "-fopenmp", "-lomptarget", "-L", lib, "-I"]);
    succeed(
        clang
            .arg(root().join("tests/openmp/support"))
            .arg(support("clang_23.c"))
            .arg("-o")
            .arg(&program),
    );
    let run = |case, status| {
        let mut command = rig.simulate(&[], &program);
        // Blocks then have their exact sizes, so a buffer for too few teams fails.
        command.env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
        output_of(command.arg(support("clang_23.ptx")).arg(case), status)
    };
    expect(&run("all", 0), &["passed"]);
    expect(&run("abort", ABORTED), &["300000 bytes of dynamic shared memory were asked for"]);
    expect(&run("unknown", ABORTED), &["its environment has 56 bytes"]);
}

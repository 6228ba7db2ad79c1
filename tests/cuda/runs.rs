//! The OpenMP suite and the conformance kit on the simulator: by the script of
//! `cargo xtask gpu-test`, in other orders of threads, under the checker, and on LLVM's library.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::bundle::{SCRIPT, check_destination};
use crate::directives::Run;
use crate::rig::{Driver, Rig, expect, output_of, rig, root};
use crate::script::NOTHING_RAN;
use crate::suite::{Program, programs};
use crate::tools::Build;

fn script(rig: &Rig, driver: Driver) -> Command {
    let mut command = rig.command(driver, rig.bundle().join(SCRIPT));
    command.arg("--quick");
    command
}

#[test]
fn the_script_passes_on_the_simulator() {
    let Some(rig) = rig() else { return };
    let mut command = script(rig, Driver::Unloadable);
    command
        .arg("--simulate")
        .env("OFFLOAD_SIM_DEVICES", "90,90")
        .env("OFFLOAD_LLVM", "/usr/lib/llvm-22");
    let text = output_of(&mut command, 0);
    expect(
        &text,
        &["ok      conformance kernels.ptx", "pinned to host", " 0 failed on the simulator"],
    );
    for build in Build::ALL.map(Build::name) {
        expect(
            &text,
            &[&format!("ok      {build}/modes\n"), &format!("ok      {build}/errors present\n")],
        );
    }
}

#[test]
fn a_driver_without_parameter_information_serves_too() {
    let Some(rig) = rig() else { return };
    let text = output_of(&mut script(rig, Driver::Older), 0);
    expect(
        &text,
        &["ok      clang-19/teams\n", "skipped clang-22-bitcode/teams", " 0 failed on a GPU"],
    );
}

#[test]
fn the_script_fails_if_kernels_cannot_run() {
    let Some(rig) = rig() else { return };
    let text = output_of(script(rig, Driver::Simulator).env("LIBOMPTARGET_HEAP_SIZE", "none"), 1);
    expect(&text, &["FAILED  conformance kernels.cubin", "FAILED  clang-22-O2/teams"]);
}

#[test]
fn the_script_says_that_nothing_ran_without_a_gpu() {
    let Some(rig) = rig() else { return };
    let text = output_of(&mut script(rig, Driver::Stub), NOTHING_RAN);
    expect(&text, &["toolkit's stub", "NOTHING RAN: there is no cuda device"]);
    assert!(!text.contains("passed"), "{text}");
}

#[test]
fn only_an_earlier_bundle_is_replaced() {
    let Some(rig) = rig() else { return };
    check_destination(rig.bundle()).unwrap();
    expect(&check_destination(&rig.folder).unwrap_err().to_string(), &["neither empty nor"]);
}

/// Starts each run for which `start` has a command, and reports all that end otherwise than they should.
fn each_run(start: impl Fn(&Program, &Run) -> Option<Command>) {
    let (mut failures, mut count) = (String::new(), 0);
    for program in programs(root()).unwrap() {
        for run in program.directives.runs() {
            let Some(mut command) = start(&program, &run) else { continue };
            let output = command.args(&run.args).envs(run.env.clone()).output().unwrap();
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
            count += 1;
            if (output.status.success() && stdout.contains("passed with")) == run.aborts {
                failures +=
                    &format!("{} {:?}: {}\n{stderr}\n", program.path(), run.args, output.status);
            }
        }
    }
    assert!(failures.is_empty() && count > 50, "of {count} runs:\n{failures}");
}

#[test]
fn the_suite_passes_in_other_orders_of_threads() {
    let Some(rig) = rig() else { return };
    for seed in ["1", "2"] {
        each_run(|it, _| {
            (it.build != Build::Bitcode)
                .then(|| rig.simulate(&["--seed", seed], &rig.bundle().join(it.path())))
        });
    }
}

#[test]
fn no_kernel_of_the_suite_leaves_its_sections() {
    let Some(rig) = rig() else { return };
    each_run(|it, _| {
        (it.build != Build::Bitcode)
            .then(|| rig.simulate(&["--check"], &rig.bundle().join(it.path())))
    });
}

#[test]
fn the_suite_ends_alike_on_llvms_library() {
    let Some(rig) = rig() else { return };
    // LLVM compiles bitcode with the first `ptxas` on the path, which must keep the PTX.
    let tools = rig.folder.join("keeping");
    std::fs::create_dir(&tools).unwrap();
    let ptxas = format!(
        "#!/bin/sh\nexec '{}' -lineinfo \"$@\"\n",
        rig.tools.cuda.join("bin/ptxas").display()
    );
    std::fs::write(tools.join("ptxas"), ptxas).unwrap();
    std::fs::set_permissions(tools.join("ptxas"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = std::env::join_paths([tools, "/usr/bin".into()]).unwrap();
    each_run(|program, run| {
        let mut command = rig.on_llvm(program.build, &rig.bundle().join(program.path()));
        command.env("PATH", &path);
        (program.build.version() >= run.llvm_since).then_some(command)
    });
}

//! Drivers that are missing, useless, gone or faulted, and the double's own strictness.

use std::process::Command;

use crate::rig::{ABORTED, Driver, OFFLOAD, expect, output_of, rig, root};
use crate::support::succeed;

#[test]
fn without_a_gpu_the_host_stands_in_and_the_reason_is_given() {
    let Some(rig) = rig() else { return };
    for (driver, reason) in [
        (Driver::Unloadable, "no NVIDIA driver was found: "),
        (Driver::Stub, "libcuda.so.1 is the CUDA toolkit's stub"),
        (Driver::Ancient, "libcuda.so.1 lacks cuGetErrorName"),
        (Driver::Double, "the NVIDIA driver found no GPU"),
    ] {
        let output = |mut command: Command, policy, status| {
            command.env("CUDA_DOUBLE_DEVICES", "").env_remove("CUDA_DOUBLE_LOG");
            output_of(command.env("OMP_TARGET_OFFLOAD", policy), status)
        };
        let mut devices = rig.command(driver, OFFLOAD);
        devices.arg("devices");
        expect(&output(devices, "default", 0), &["Host CPU", &format!("skipped cuda: {reason}")]);
        let program = || rig.run(driver, rig.gpu_only());
        assert_eq!(output(program(), "default", 0), "0 devices, on the host\n");
        expect(&output(program(), "mandatory", ABORTED), &["nvptx64-nvidia-cuda sm_90", reason]);
    }
}

#[test]
fn a_gpu_of_another_architecture_is_named() {
    let Some(rig) = rig() else { return };
    let mut command = rig.run(Driver::Double, rig.gpu_only());
    command.env("CUDA_DOUBLE_DEVICES", "86");
    expect(&output_of(&mut command, 0), &["0 devices, on the host"]);
    let text = output_of(command.env("OMP_TARGET_OFFLOAD", "mandatory"), ABORTED);
    expect(&text, &["nvptx64-nvidia-cuda sm_90", "Test double 86 (nvptx64-nvidia-cuda sm_86)"]);
}

#[test]
fn a_program_for_the_host_device_never_loads_the_driver() {
    let Some(rig) = rig() else { return };
    let (lib, program) = (rig.tools.llvm.join("lib"), rig.folder.join("host_only"));
    let mut build = Command::new(&rig.tools.files()[0]);
    build.args(["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-fopenmp-extensions"]);
    build.arg("-isystem").arg(lib.join("clang/19/include")).arg("-L").arg(lib);
    succeed(build.arg(root().join("tests/cuda/support/gpu_only.c")).arg("-o").arg(&program));
    let loads_driver = |program| {
        let text = output_of(rig.run(Driver::Double, program).env("LD_DEBUG", "files"), 0);
        expect(&text, &["on the device"]);
        text.contains("libcuda")
    };
    assert_eq!((loads_driver(&program), loads_driver(rig.gpu_only())), (false, true));
}

#[test]
fn a_fault_ends_the_program_with_the_kernels_name() {
    let Some(rig) = rig() else { return };
    let text = output_of(rig.run(Driver::Double, rig.gpu_only()).arg("faulty"), ABORTED);
    expect(&text, &["gpu_only.c:", "cannot run the kernel `", "_faulty_l", "ILLEGAL_ADDRESS"]);
}

#[test]
fn a_forked_child_never_calls_its_parents_driver() {
    let Some(rig) = rig() else { return };
    let text = output_of(rig.run(Driver::Double, rig.gpu_only()).arg("fork"), 0);
    let ends = "the child ended with 0\nthe child ended with -6\n1 devices, on the device\n";
    expect(&text, &[ends, "CUDA cannot be used after a fork"]);
    assert!(!text.contains("rejects"), "{text}");
    let text = output_of(rig.run(Driver::Double, rig.gpu_only()).arg("early_fork"), 0);
    expect(&text, &["1 devices, on the device\nthe child ended with 0\n1 devices, on the device"]);
}

#[test]
fn after_the_driver_shuts_down_work_fails_and_cleanup_does_not() {
    let Some(rig) = rig() else { return };
    let run = |program, case, status| {
        output_of(
            rig.run(Driver::Double, program).arg(case).env("CUDA_DOUBLE_SHUT_DOWN", "1"),
            status,
        )
    };
    let text = run(rig.gpu_only(), "late", ABORTED);
    expect(&text, &["in plain", "the driver has shut down"]);
    assert_eq!(text.matches("offload: ").count(), 1, "{text}");
    let text = run(&rig.program("constructors"), "", 0);
    assert!(!text.contains("offload: ") && !text.contains("fini"), "{text}");
}

#[test]
fn the_double_rejects_misuse() {
    let Some(rig) = rig() else { return };
    let program = rig.folder.join("misuse");
    let mut build = Command::new("cc");
    build.args(["-Wall", "-Wextra", "-Werror", "-isystem"]).arg(rig.tools.cuda.join("include"));
    build.arg(root().join("tests/cuda/support/misuse.c")).arg(rig.tools.stub());
    succeed(build.arg("-o").arg(&program));
    output_of(rig.command(Driver::Double, &program).arg("none"), 0);
    for (case, reason) in [
        ("context", "cuMemAlloc_v2: no context is current"),
        ("layout", "cuLaunchKernel: wrong argument layout"),
        ("free", "cuStreamSynchronize: use after free of 0x"),
        ("unload", "cuStreamSynchronize: use after free of a module"),
        ("leak", "1 objects leaked"),
    ] {
        expect(&output_of(rig.command(Driver::Double, &program).arg(case), ABORTED), &[reason]);
    }
}

//! The script of `cargo xtask gpu-test`, on everything but a GPU.

use std::process::Command;

use crate::bundle::{SCRIPT, check_destination};
use crate::rig::{Driver, Rig, expect, output_of, rig};
use crate::script::NOTHING_RAN;

fn script(rig: &Rig, driver: Driver) -> Command {
    let mut command = rig.command(driver, rig.bundle().join(SCRIPT));
    command.env("CUDA_DOUBLE_TWIN", rig.bundle().join("kernels/host.so")).arg("--quick");
    command
}

const SOME_RUNS: [&str; 3] = ["ok      teams\n", "ok      modes\n", "ok      errors present\n"];

#[test]
fn passes_on_the_host_plugin() {
    let Some(rig) = rig() else { return };
    let text = output_of(script(rig, Driver::Double).arg("--host"), 0);
    expect(&text, &SOME_RUNS);
    expect(&text, &["ok      conformance host.so", " 0 failed on the host plugin"]);
}

#[test]
fn passes_on_the_double() {
    let Some(rig) = rig() else { return };
    for (driver, devices) in [(Driver::Double, "90,90"), (Driver::Older, "90")] {
        let text = output_of(script(rig, driver).env("CUDA_DOUBLE_DEVICES", devices), 0);
        expect(&text, &SOME_RUNS);
        expect(
            &text,
            &["ok      conformance kernels.ptx", "pinned to host", " 0 failed on the cuda"],
        );
    }
}

#[test]
fn fails_if_kernels_do_nothing() {
    let Some(rig) = rig() else { return };
    let text = output_of(script(rig, Driver::Double).env_remove("CUDA_DOUBLE_TWIN"), 1);
    expect(&text, &["FAILED  conformance kernels.cubin", " 3 failed on the cuda plugin"]);
}

#[test]
fn says_that_nothing_ran_without_a_gpu() {
    let Some(rig) = rig() else { return };
    let text = output_of(&mut script(rig, Driver::Stub), NOTHING_RAN);
    expect(&text, &["toolkit's stub", "NOTHING RAN: there is no cuda device"]);
    assert!(!text.contains("passed"), "{text}");
}

#[test]
fn replaces_only_an_earlier_bundle() {
    let Some(rig) = rig() else { return };
    check_destination(rig.bundle()).unwrap();
    expect(&check_destination(&rig.folder).unwrap_err().to_string(), &["neither empty nor"]);
}

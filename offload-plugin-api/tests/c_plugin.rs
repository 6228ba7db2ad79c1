//! A plugin written in C against the generated header.

use std::path::{Path, PathBuf};
use std::process::Command;

use offload_plugin_api::conformance::{self, Outcome, Report};
use offload_plugin_api::{Image, PluginRef, Result};
use tempfile::TempDir;

fn compile(dir: &TempDir, source: &Path, flags: &[&str]) -> PathBuf {
    let output = dir.path().join(source.file_name().unwrap()).with_extension("so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]).args(flags).arg("-Iinclude");
    assert!(cc.arg(source).arg("-o").arg(&output).status().unwrap().success());
    output
}

fn load(flags: &[&str]) -> Result<PluginRef> {
    let dir = tempfile::tempdir().unwrap();
    // SAFETY: it is the fixture.
    unsafe { PluginRef::load(compile(&dir, "tests/fixtures/plugin.c".as_ref(), flags)) }
}

fn check(flags: &[&str]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let image = std::fs::read(compile(&dir, "src/conformance/kernels.c".as_ref(), &[])).unwrap();
    // SAFETY: the image holds the kit's kernels.
    unsafe { conformance::run(&load(flags).unwrap(), Some(Image::new(&image))) }
}

fn named(report: &Report, is_wanted: fn(&Outcome) -> bool) -> Vec<&str> {
    let wanted = report.checks().filter(|(_, outcome)| is_wanted(outcome));
    wanted.map(|(name, _)| name.trim_start_matches("device 0: ")).collect()
}

#[test]
fn passes_the_kit_and_skips_only_what_it_lacks() {
    let report = check(&[]);
    assert!(report.passed(), "{report}");
    let skipped = named(&report, |outcome| matches!(outcome, Outcome::Skipped(_)));
    assert_eq!(
        skipped,
        [
            "copies between devices",
            "pinning",
            "event times",
            "host calls",
            "globals of an image",
            "float arguments"
        ]
    );
}

/// The headers in `tests/frozen` are those of releases. They never change.
#[test]
fn a_plugin_built_against_a_released_header_passes_the_kit() {
    let releases = std::fs::read_dir("tests/frozen").unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = releases.collect();
    assert!(!releases.is_empty());
    for release in releases {
        let report = check(&["-I", release.to_str().unwrap()]);
        assert!(report.passed(), "{report}");
        assert_eq!(report.to_string(), check(&[]).to_string());
    }
}

#[test]
fn the_kit_catches_a_fault() {
    let report = check(&["-DSHORT_FILL"]);
    assert!(!report.passed());
    assert!(named(&report, |outcome| matches!(outcome, Outcome::Failed(_))).contains(&"fill"));
}

#[test]
fn a_plugin_that_cannot_describe_a_device_does_not_start() {
    assert_eq!(check(&["-DNO_INFO"]).to_string(), "FAILED   start: the device is asleep\n");
}

#[test]
fn a_shorter_or_longer_vtable_is_accepted() {
    // What lies past the stated size must not be looked at.
    let shorter = load(&["-DHALF_A_QUEUE", "-DSIZE=offsetof(OffloadPluginVTable,queue_create)"]);
    assert_eq!(shorter.unwrap().name(), "example");
    assert_eq!(load(&["-DSIZE=4096"]).unwrap().name(), "example");
}

#[test]
fn an_unusable_plugin_is_refused_with_the_reason() {
    for (flag, reason) in [
        ("-DVERSION=2", "it has plugin ABI version 2, and this program needs version 1"),
        ("-Doffload_plugin_entry=other", "it does not export offload_plugin_entry"),
        ("-DSIZE=offsetof(OffloadPluginVTable,launch)+4", "its vtable lacks `launch`"),
        ("-DSIZE=0", "its vtable lacks `name`"),
        ("-DHALF_A_QUEUE", "its vtable lacks `queue_create`"),
        ("-Dmemfd_create=absent_symbol", "undefined symbol: absent_symbol"),
    ] {
        let error = load(&[flag]).unwrap_err().to_string();
        assert!(error.contains(reason), "{flag}: {error}");
    }
    // SAFETY: it is no library at all.
    let error = unsafe { PluginRef::load("Cargo.toml") }.unwrap_err().to_string();
    assert!(error.contains("Cargo.toml: invalid ELF header"), "{error}");
}

//! Compiles that fail, and bad input.

use super::{BOTH, CACHE};
use crate::project::Project;

#[track_caller]
fn assert_link_fails(project: &Project, options: &str, message: &str) {
    let before = project.files(|name| name != "cache");
    let output = project.link_command(options, BOTH).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(message), "{stderr}");
    assert_eq!(project.files(|name| name != "cache"), before);
}

#[test]
fn a_failed_or_killed_compile_fails_the_link_and_poisons_nothing() {
    let Some(project) = Project::greeter() else { return };
    let half_written = r#"for object; do :; done; echo half >"$object""#;
    for (script, message) in [
        (format!("{half_written}; echo 'no space' >&2; exit 3"), "(exit status: 3)\nno space"),
        (format!("{half_written}; kill -KILL $$"), "failed (signal: 9"),
        (format!("{half_written}; echo 'Error running ThinLTO backend: x'"), "backend: x"),
        ("exit 0".to_owned(), "wrote no object"),
        (r#"kill -TERM $PPID; sleep 0.2; exec "$@""#.to_owned(), "cancelled"),
    ] {
        project.script("launch", &script);
        assert_link_fails(&project, &format!("{CACHE},--jobs=1,--launcher=./launch"), message);
        assert_eq!(project.cache_entries().len(), 0);
    }
    assert_link_fails(&project, "--launcher=./absent", "cannot run ./absent");
    assert_eq!(project.link(CACHE, BOTH).counts(), (2, 0));
    assert_eq!(project.output(), "hello\n");
}

#[test]
fn clangs_own_error_reaches_the_user() {
    let Some(project) = Project::greeter() else { return };
    project.compile("main.c", r#"int main(void) { __asm__("nonsense"); }"#, "");
    assert_link_fails(&project, CACHE, "invalid instruction mnemonic 'nonsense'");
}

#[test]
fn a_bad_list_of_jobs_is_an_error_that_names_the_place() {
    let Some(project) = Project::greeter() else { return };
    let common = format!(r#""common": {{"args": ["{}/clang", "-c"]}}"#, project.llvm.display());
    let job = r#"{"args": ["main.o", "-fthinlto-index=gone", "-o", "out"], "outputs": ["out"]}"#;
    for (json, message) in [
        ("{\n[".to_owned(), "jobs.json: not JSON: key must be a string at line 2"),
        ("[]".to_owned(), "jobs.json: `common.args` is missing or empty"),
        (format!("{{{common}}}"), "`jobs` must be an array"),
        (format!(r#"{{{common}, "jobs": [{job}, {{"args": [1]}}]}}"#), "`jobs[1].args` must be"),
        (format!(r#"{{{common}, "jobs": [{job}]}}"#), "gone: cannot read"),
    ] {
        project.write("jobs.json", json.as_bytes());
        project.assert_fails("distribute jobs.json", message);
    }
    project.assert_fails("distribute absent.json", "absent.json: cannot read");
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let Some(project) = Project::new() else { return };
    project.write("jobs.json", br#"{"common": {"args": ["clang"]}, "jobs": []}"#);
    let status = |size| {
        project.offload(&format!("distribute jobs.json {CACHE} --cache-size={size}")).status.code()
    };
    for size in ["0", "4096", "500M", "500m", "2GB", "2GiB", "1t", "10B"] {
        assert_eq!(status(size), Some(0), "{size}");
    }
    for size in ["", "M", "-1", "1.5G", "5X", "5iB", "99999999999T", "５G"] {
        assert_eq!(status(size), Some(2), "{size}");
    }
}

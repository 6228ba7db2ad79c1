//! The checker, the profiler, the log and OMPT.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Compiler, finish, folder, offload, on_ours, scratch, with_lines};

crate::trials!(
    check_finds_each_kind_of_mistake,
    profile_writes_a_trace_and_a_summary,
    settings_of_llvm_print_what_happens,
    ompt_callbacks_come_as_from_llvm,
    ompt_reports_the_nowait_kinds,
    ompt_hears_of_a_closed_library,
);

fn check_finds_each_kind_of_mistake() {
    let (dir, source) = (scratch(), folder("support/mistakes.c"));
    let program = Compiler::Clang22.build_support("mistakes.c", &dir, &[]);
    let check = |case| finish(on_ours(&["--check"], &program).arg(case));
    for (case, message) in [
        (
            "next",
            "error: @next: a kernel wrote past the end of `a[0:n]`: byte 400 of the 400 mapped at @next",
        ),
        ("far", "error: @far: a kernel accessed past the end of `a[0:n]`: byte 8000 of the 400"),
        ("before", "error: @before: a kernel wrote before the start of `a[8:n]`: byte -4"),
        ("never", "error: @never: `a[0:n]` is copied back uninitialized"),
        (
            "partly",
            "warning: @partly: `a[0:n]` is copied back partly uninitialized: 4 of 400 bytes, from byte 396",
        ),
        (
            "dropped",
            "warning: @dropped: `a[0:n]` is unmapped without a copy back, though the device changed 1 of",
        ),
        ("live", "warning: @live: `a[0:n]` is still mapped at exit (400 bytes)"),
    ] {
        let (run, is_error) = (check(case), message.starts_with("error"));
        run.expect_message(&source, message)
            .expect(run.status.code() == Some(is_error.into()), "status 1 only after an error");
        run.expect_message(
            &source,
            if is_error { "check: 1 error, 0 warnings" } else { "check: 0 errors, 1 warning" },
        );
    }
    check("none").expect_passed_on_ours().expect_message(&source, "check: 0 errors, 0 warnings");
    assert_eq!(check("crash").status.signal(), Some(libc::SIGSEGV));
}

fn events(trace: &Path) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

fn profile_writes_a_trace_and_a_summary() {
    let (dir, source) = (scratch(), folder("support/watched.c"));
    let (program, trace) =
        (Compiler::Clang22.build_support("watched.c", &dir, &[]), dir.path().join("trace.json"));
    let options = ["--profile", trace.to_str().unwrap()];
    let run = finish(&mut on_ours(&options, &program));
    run.expect_passed_on_ours()
        .expect_message(&source, " 3    3.0 KiB        0 B  target      @loop")
        .expect_message(&source, " 1        0 B      512 B  update      @update")
        .expect_message(
            &source,
            "note: @loop: `input` was copied to the device unchanged 2 times, 2.0 KiB in all",
        );
    run.expect(run.stderr.matches("note:").count() == 1, "no other repeat");

    let first = events(&trace);
    let in_loop: Vec<_> = first
        .iter()
        .filter(|event| event["args"]["source"] == with_lines(&source, "@loop"))
        .collect();
    let names: Vec<_> = in_loop
        .iter()
        .map(|event| event["name"].as_str().unwrap().split(" __").next().unwrap())
        .collect();
    assert_eq!(names, ["allocate", "copy to device", "kernel", "free", "target"].repeat(3));
    assert_eq!(
        (&in_loop[1]["args"]["variable"], &in_loop[1]["args"]["bytes"]),
        (&"input".into(), &1024.into())
    );
    assert_eq!(
        (&in_loop[1]["args"]["unchanged"], &in_loop[6]["args"]["unchanged"]),
        (&Value::Null, &true.into())
    );
    let span = |event: &Value| {
        event["ts"].as_f64().map(|start| (start, start + event["dur"].as_f64().unwrap())).unwrap()
    };
    assert!(span(in_loop[4]).0 <= span(in_loop[2]).0 && span(in_loop[2]).1 <= span(in_loop[4]).1);

    finish(on_ours(&options, "sh".as_ref()).args(["-c", "$0 & $0; wait"]).arg(&program))
        .expect_success();
    assert_eq!(events(&trace).len(), 2 * first.len());
    finish(on_ours(&[], &program).env("LIBOMPTARGET_PROFILE", &trace)).expect_passed_on_ours();
    assert_eq!(events(&trace).len(), first.len());
    finish(&mut on_ours(&options, "true".as_ref())).expect_success();
    assert_eq!(events(&trace).len(), 0);
    finish(&mut offload(&["run", "--profile", "/no/such/trace.json", "true"]))
        .expect_message(&source, "cannot write /no/such/trace.json");
}

fn settings_of_llvm_print_what_happens() {
    let (dir, source) = (scratch(), folder("support/watched.c"));
    let program = Compiler::Clang22.build_support("watched.c", &dir, &[]);
    for (name, value, shown, hidden) in [
        ("LIBOMPTARGET_INFO", "1", "device 0 info: OpenMP target at @loop", "Copying"),
        (
            "LIBOMPTARGET_INFO",
            "2",
            "Mapping exists ... Size=512, Name=output, DynRefCount=2",
            "Creating",
        ),
        ("LIBOMPTARGET_INFO", "4", " 4        INF         0            global", "Launching"),
        (
            "LIBOMPTARGET_INFO",
            "8",
            "Removing map entry ... Size=1024, Name=input",
            "Mapping exists",
        ),
        ("LIBOMPTARGET_INFO", "0x10", "Launching kernel __omp_offloading_", "Removing"),
        (
            "LIBOMPTARGET_INFO",
            "32",
            "Copying data from device to host, ... Size=512, Name=output",
            "OpenMP",
        ),
        ("LIBOMPTARGET_INFO", " -1 ", "  to(input)[1024]", "warning"),
        (
            "LIBOMPTARGET_INFO",
            "all",
            "warning: ignoring LIBOMPTARGET_INFO=\"all\": expected",
            "info:",
        ),
        ("OMPTARGET_DUMP_OFFLOAD_ENTRIES", "True", "global var.: global", "Copying"),
        (
            "OMPTARGET_DUMP_OFFLOAD_ENTRIES",
            "2",
            "warning: ignoring OMPTARGET_DUMP_OFFLOAD_ENTRIES",
            "info:",
        ),
        (
            "LIBOMPTARGET_PROFILE",
            "/no/such/trace.json",
            "warning: LIBOMPTARGET_PROFILE: cannot write",
            "info:",
        ),
    ] {
        let run = finish(on_ours(&[], &program).env(name, value));
        run.expect_passed_on_ours()
            .expect_message(&source, shown)
            .expect(!run.stderr.contains(hidden), &format!("no `{hidden}`"));
    }
    finish(on_ours(&[], &program).arg("dump"))
        .expect_message(&source, "device 0 info: 0x ...  512      1           0            output");
}

fn callbacks(mut command: Command, tool: &Path, wants_emi: bool) -> Vec<String> {
    command.env("OMP_TOOL_LIBRARIES", tool).env("TMPDIR", tool.parent().unwrap());
    let run = finish(command.envs(wants_emi.then_some(("EMI", "1"))));
    run.expect_success()
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("ompt "))
        .map(String::from)
        .collect()
}

fn build_tool(dir: &Path) -> std::path::PathBuf {
    let tool = dir.join("tool.so");
    Compiler::Clang22.build(
        &folder("support/ompt_tool.c"),
        &tool,
        ["-shared", "-fPIC", "-Wno-cast-function-type"],
    );
    tool
}

fn ompt_callbacks_come_as_from_llvm() {
    let dir = scratch();
    let (program, tool) =
        (Compiler::Clang22.build_support("watched.c", &dir, &[]), build_tool(dir.path()));
    for wants_emi in [false, true] {
        let ours = callbacks(on_ours(&[], &program), &tool, wants_emi);
        let llvm = callbacks(Compiler::Clang22.on_llvm(&program), &tool, wants_emi);
        // LLVM initializes all four devices at once, and we each at its first use.
        let is_life_cycle =
            |line: &String| line.starts_with("initialize") || line.starts_with("finalize");
        let [(life_cycle, work), (_, llvm_work)]: [(Vec<_>, Vec<_>); 2] =
            [ours, llvm].map(|lines| lines.into_iter().partition(is_life_cycle));
        assert_eq!(work, llvm_work);
        assert!(work.len() > 40);
        assert_eq!(life_cycle, ["initialize 0 1", "initialize 1 1", "finalize 0", "finalize 1"]);
    }
}

fn ompt_reports_the_nowait_kinds() {
    let dir = scratch();
    let program = dir.path().join("program");
    let flags = ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"];
    Compiler::Clang22.build(&folder("programs/nowait.c"), &program, flags);
    let lines = callbacks(on_ours(&[], &program), &build_tool(dir.path()), true);
    let kinds = lines.iter().filter_map(|line| line.strip_prefix("target ")?.split(' ').next());
    assert_eq!(kinds.collect::<std::collections::BTreeSet<_>>(), ["9", "10", "11", "12"].into());
}

fn ompt_hears_of_a_closed_library() {
    let dir = scratch();
    let library =
        Compiler::Clang22.build_support("counting_library.c", &dir, &["-shared", "-fPIC"]);
    let program = dir.path().join("program");
    Compiler::Clang22.build(
        &folder("programs/no_device_code.c"),
        &program,
        ["-fopenmp", "-lomptarget"],
    );
    let mut command = on_ours(&[], &program);
    command.arg(library);
    let lines = callbacks(command, &build_tool(dir.path()), false);
    let about_devices = lines
        .iter()
        .map(|line| line.split(' ').next().unwrap())
        .filter(|word| !["target", "data", "submit"].contains(word));
    assert_eq!(
        about_devices.collect::<Vec<_>>(),
        ["initialize", "load", "unload", "finalize", "end"]
    );
}

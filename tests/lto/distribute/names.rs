//! `--stable-names`.

use super::{BOTH, CACHE, LIB, STABLE};
use crate::project::Project;

#[test]
fn an_edit_that_nobody_imports_recompiles_one_module() {
    let Some(project) = Project::greeter() else { return };
    let constant = LIB.replace("return 7", "static volatile int x = 3; return x + 4");
    let string = LIB.replace("return 7", r#"puts("first"); return 7"#);
    for (options, counts) in [(CACHE, (2, 0)), (STABLE, (1, 1))] {
        project.compile("lib.c", LIB, "");
        project.link(options, BOTH);
        for (source, output) in [(&constant, "hello\n"), (&string, "hello\nfirst\n")] {
            project.compile("lib.c", source, "");
            assert_eq!(project.link(options, BOTH).counts(), counts);
            assert_eq!(project.output(), output);
        }
    }
}

#[test]
fn equal_source_names_and_equal_constants_stay_apart() {
    let Some(project) = Project::new() else { return };
    for name in ["a", "b"] {
        let module = format!(
            r#"source_filename = "same.c"
            target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
            target triple = "x86_64-pc-linux-gnu"
            @one = private constant i32 5
            @two = private constant i32 5
            @loop = private constant ptr @loop
            define ptr @{name}1() {{ ret ptr @one }}
            define ptr @{name}2() {{ ret ptr @two }}
            define ptr @{name}3() {{ ret ptr @loop }}"#
        );
        project.write("same.ll", module.as_bytes());
        project.llvm(&format!("opt -thinlto-bc same.ll -o {name}.o"));
    }
    let main = "void *a1(void), *a2(void), *a3(void), *b1(void), *b2(void), *b3(void);
        int main(void) {
            void *volatile all[] = {a1(), a2(), a3(), b1(), b2(), b3()};
            for (int i = 0; i < 36; i++) if ((all[i / 6] == all[i % 6]) != (i / 6 == i % 6)) return 1;
        }";
    project.compile("main.c", main, "");
    assert_eq!(project.link(STABLE, "main.o a.o b.o").stats["stable_names"], true);
    assert_eq!(project.output(), "");
    assert_eq!(project.llvm("llvm-nm program").matches(" const.").count(), 6);
}

#[test]
fn a_link_whose_jobs_may_be_a_part_keeps_llvms_names() {
    let Some(project) = Project::greeter() else { return };
    project.write("options", b"--thinlto-cache-dir=lld-cache");
    for flags in ["-Wl,--thinlto-cache-dir=lld-cache2", "-Wl,@options", "-r"] {
        let linked = project.link(STABLE, &format!("{BOTH} {flags}"));
        assert_eq!(linked.stats["stable_names"], false);
        assert!(linked.stderr.contains("lld may not list every module"), "{}", linked.stderr);
    }
}

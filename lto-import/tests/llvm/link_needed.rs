//! Import without an index.

use lto_import::{ErrorKind, Importer, Linked};

use crate::project::Project;

fn link(project: &Project, main: &str, libraries: &[&str]) -> (Linked, String) {
    let linked = Importer::new().link_needed(main, libraries, &mut project.files()).unwrap();
    project.write("linked.bc", linked.bitcode());
    project.run("opt -passes=verify -disable-output linked.bc");
    (linked, project.disassemble("linked.bc"))
}

#[test]
fn libraries_that_need_each_other_link_into_a_working_program() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write(
        "main.c",
        r#"int printf(const char *, ...); int ping(int); int which(void);
        static int calls = 1000;
        int main(void) { int n = ping(3); printf("%d %d %d", n, which(), calls++); }"#,
    );
    // This one is visited twice, and must end up with one `calls`.
    project.write(
        "ping.c",
        "static int calls; int pong(int);
        __attribute__((constructor)) static void start(void) { calls = 100; }
        int ping(int n) { calls++; return pong(n); }
        int total(void) { return calls; }
        __attribute__((weak)) int which(void) { return 1; }
        int unneeded(void) { return 0; }",
    );
    project.write(
        "pong.c",
        "int ping(int), total(void);
        int pong(int n) { return n ? ping(n - 1) : total(); }
        int which(void) { return 2; }",
    );
    project.write(
        "idle.c",
        "void abort(void); __attribute__((constructor)) void idle(void) { abort(); }",
    );
    project.run("clang -g -emit-llvm -c main.c ping.c pong.c idle.c");
    project.run("llvm-ar rc lib.a idle.bc ping.bc pong.bc");
    let members = project.files().modules_in("lib.a").unwrap();
    let (linked, text) =
        link(&project, "main.bc", &members.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(linked.undefined(), ["printf"]);
    assert_eq!(
        (linked.stats().sources, linked.stats().functions, linked.stats().variables),
        (2, 5, 1)
    );
    assert!(!text.contains("@unneeded"));
    assert_eq!(text.matches("distinct !DICompileUnit").count(), 3);
    project.run("clang linked.bc -o program");
    assert_eq!(project.run("./program"), "104 1 1000");
}

#[test]
fn comdats_aliases_and_constructors_follow_what_is_taken() {
    let Some(project) = Project::new() else {
        return;
    };
    project.assemble("main", "declare hidden void @leader()\n declare void @alias()\n define void @shadowed() {\n ret void\n}");
    project.assemble(
        "lib",
        r#"$leader = comdat any
        @member = linkonce_odr global i32 0, comdat($leader)
        @untaken = linkonce_odr global i32 0
        @llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
          { i32, ptr, ptr } { i32 1, ptr @init_member, ptr @member },
          { i32, ptr, ptr } { i32 2, ptr @init_untaken, ptr @untaken }]
        @twin = weak_odr alias void (), ptr @leader
        @alias = alias void (), ptr @shadowed
        define internal void @init_member() { ret void }
        define internal void @init_untaken() { ret void }
        define weak_odr void @leader() comdat { ret void }
        define weak void @shadowed() { unreachable }"#,
    );
    let (_, text) = link(&project, "main.o", &["lib.o"]);
    for part in [
        "define weak_odr hidden void @leader() comdat",
        "@member = ",
        "@twin = ",
        "[1 x { i32, ptr, ptr }]",
        "@alias = alias void (), ptr @shadowed.",
    ] {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
    assert!(!text.contains("untaken"), "{text}");
}

#[test]
fn a_library_for_another_architecture_is_refused() {
    let Some(project) = Project::new() else {
        return;
    };
    project.assemble("main", "declare void @f()");
    project.write("f.c", "void f(void) {}");
    project.run("clang --target=aarch64-linux-gnu -emit-llvm -c f.c");
    let error = Importer::new().link_needed("main.o", &["f.bc"], &mut project.files()).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Conflict, "f.bc"));
}

#[test]
fn libraries_may_be_built_for_another_kind_of_lto() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("main.c", "int f(void); int main(void) { return f(); }");
    project.write("f.c", "int f(void) { return 0; }");
    project.run("clang -flto=full -c main.c");
    project.run("clang -flto=thin -c f.c");
    assert!(link(&project, "main.o", &["f.o"]).1.contains("define dso_local i32 @f()"));
}

#[test]
fn calls_that_go_back_and_forth_open_each_library_a_bounded_number_of_times() {
    struct Counting(lto_import::FileSource, usize);
    impl lto_import::Source for Counting {
        fn open(&mut self, name: &str) -> std::io::Result<lto_import::OpenModule<'_>> {
            self.1 += 1;
            self.0.open(name)
        }
    }
    let Some(project) = Project::new() else { return };
    let library = |own: &str, other: &str, step: usize| {
        let function = |n| {
            let next = format!("{other}{}", n + step);
            format!(
                "int {next}(void); static int by{n}(void) {{ return {next}(); }} int {own}{n}(void) {{ return by{n}() + 1; }}\n"
            )
        };
        (0..300).map(function).collect::<String>()
            + &format!("int unused_{own}(void) {{ return 0; }}")
    };
    project.write("a.c", library("a", "b", 0));
    project.write("b.c", library("b", "a", 1));
    project.write("main.c", "int printf(const char *, ...), a0(void); int a250(void) { return 0; } int main(void) { printf(\"%d\", a0()); }");
    project.run("clang -emit-llvm -c main.c a.c b.c");
    let mut files = Counting(project.files(), 0);
    let linked = Importer::new().link_needed("main.bc", &["a.bc", "b.bc"], &mut files).unwrap();
    assert_eq!(linked.stats().functions, 4 * 250);
    assert!(files.1 < 30, "{} times", files.1);
    project.write("linked.bc", linked.bitcode());
    project.run("clang linked.bc -o program");
    assert_eq!(project.run("./program"), "500");
}

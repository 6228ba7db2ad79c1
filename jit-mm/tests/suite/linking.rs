//! Symbols and relocations. Each program's `check` returns the line of its first failure.

use std::ffi::c_void;

use jit_mm::{LoadErrorKind, Loader, Module, Object};

use crate::loading::{address, call, code_models, load, try_load};
use crate::managers;
use crate::support::process::{self, permissions};
use crate::support::tools::{self, compilers};

#[test]
fn objects_refer_to_each_other_in_every_code_model() {
    for cc in compilers() {
        for flags in code_models(cc.is_clang) {
            let [a, b] = ["symbols_a.c", "symbols_b.c"]
                .map(|name| cc.program(name, &format!("-fcommon {flags}")));
            // A partial link leaves two local symbols with each name.
            let merged =
                cc.run(&[&a.path, &b.path], if cc.is_clang { "-r -fuse-ld=lld" } else { "-r" });
            for files in [&[&a, &b][..], &[&b, &a], &[&merged]] {
                let module = load(files);
                assert_eq!(call(&module, "check"), 0, "{cc:?} {flags}");
                assert_eq!(module.symbol("tentative").unwrap().size(), 64);
            }
        }
    }
}

#[test]
fn the_system_linker_agrees_with_the_programs() {
    if process::skipped_under_emulation("running a linked program") {
        return;
    }
    let Some(cc) = tools::gcc() else { return };
    let main = cc.text("main.c", "int check(void); int main(void) { return check(); }", "");
    for names in [["symbols_a.c", "symbols_b.c"], ["exceptions_a.cpp", "exceptions_b.cpp"]] {
        let [a, b] = names.map(|name| cc.program(name, "-fcommon -O0"));
        let program = cc.run(&[&main.path, &a.path, &b.path], "-lstdc++ -lm");
        // The linker replaces the file, and so sets its mode.
        assert_eq!(std::process::Command::new(&program.path).status().unwrap().code(), Some(0));
    }
}

#[test]
fn loaded_sections_have_their_permissions_under_both_strategies() {
    let Some(cc) = tools::gcc() else { return };
    let [a, b] = ["symbols_a.c", "symbols_b.c"].map(|name| cc.program(name, "-fcommon -O0"));
    for manager in managers() {
        let module =
            try_load(&Loader::builder().memory_manager(manager).build(), &[&a, &b]).unwrap();
        assert_eq!(call(&module, "check"), 0);
        let names = ["check", "constant", "relocated_constant", "shared_value", "tentative"];
        assert_eq!(
            names.map(|name| permissions(address(&module, name))),
            ["r-x", "r--", "r--", "rw-", "rw-"]
        );
    }
}

#[test]
fn symbols_of_any_visibility_are_found_with_their_sizes() {
    fn assert_shareable(_: &(impl Send + Sync + 'static)) {}
    let source = r#"
        __attribute__((visibility("hidden"))) int hidden[3] = {7};
        __attribute__((visibility("protected"))) int protected_function(void) { return hidden[0]; }
        __attribute__((used)) static int local;
    "#;
    for cc in compilers() {
        let module: Module = load(&[&cc.text("visibility.c", source, "")]);
        assert_shareable(&module);
        assert_eq!(module.symbol("hidden").unwrap().size(), 12);
        assert_eq!(call(&module, "protected_function"), 7);
        assert_eq!([module.symbol("local"), module.symbol("malloc")], [None, None]);
    }
}

#[test]
fn the_resolver_comes_before_the_process_which_is_optional() {
    extern "C" fn fake() -> i32 {
        -5
    }
    let Some(cc) = tools::gcc() else { return };
    let source = "int getpid(void), getppid(void); int check(void) { return (getpid() == -5) + (getppid() >= 0); }";
    let object = cc.text("imports.c", source, "");
    let builder =
        || Loader::builder().resolver(|name| (name == "getpid").then_some(fake as *const c_void));
    assert_eq!(call(&try_load(&builder().build(), &[&object]).unwrap(), "check"), 2);
    let error = try_load(&builder().process_symbols(false).build(), &[&object]).unwrap_err();
    assert_eq!((error.kind(), error.symbol()), (LoadErrorKind::UndefinedSymbol, Some("getppid")));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn function_clones_are_chosen_by_the_processor() {
    let source = r#"__attribute__((target_clones("avx2", "default"))) int cloned(void) { return 3; }
        int check(void) { return cloned() + !!__builtin_cpu_supports("sse2"); }"#;
    for cc in compilers() {
        assert_eq!(call(&load(&[&cc.text("clones.c", source, "-O2")]), "check"), 4);
    }
}

#[test]
fn symbol_versions_are_honoured() {
    let Some(cc) = tools::gcc() else { return };
    let version = if cfg!(target_arch = "x86_64") { "2.2.5" } else { "2.17" };
    let source = format!(
        r#"int old_abs(int); __asm__(".symver old_abs, abs@GLIBC_{version}");
        int second(void) {{ return old_abs(-2); }} __asm__(".symver second, api@@V2");"#
    );
    let user = cc.text("user.c", "int api(void); int check(void) { return api(); }", "");
    assert_eq!(call(&load(&[&user, &cc.text("versions.c", &source, "")]), "check"), 2);
}

#[test]
fn empty_objects_and_unaligned_bytes_load() {
    let Some(cc) = tools::gcc() else { return };
    assert_eq!(load(&[]).symbol("main"), None);
    assert_eq!(load(&[&cc.text("empty.c", "", "")]).symbol("main"), None);
    let shifted = [&[0], &cc.program("relay.cpp", "-O2").bytes[..]].concat();
    Loader::new().check(&[Object::new("shifted.o", &shifted[1..])]).unwrap();
}

#[test]
fn the_perf_map_lists_functions_when_asked() {
    let Some(cc) = tools::gcc() else { return };
    let object = cc.program("relay.cpp", "-O2");
    process::isolated(|| {
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let _ = std::fs::remove_file(&path);
        let _quiet = load(&[&object]);
        let module = try_load(&Loader::builder().perf_map(true).build(), &[&object]).unwrap();
        let map = std::fs::read_to_string(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        let relay = module.symbol("relay").unwrap();
        assert_eq!(map, format!("{:x} {:x} relay\n", relay.address().addr(), relay.size()));
    });
}

//! Link options that lld does not pass to a distributor. lld's own back ends are the oracle.

use super::{BOTH, CACHE, LIB};
use crate::project::Project;

impl Project {
    /// Links with lld alone and with us, and returns what a tool says of each.
    fn both_ways(&self, arguments: &str, tool: &str) -> [String; 2] {
        self.llvm(&format!("clang -O2 -flto=thin -fuse-ld=lld -o program {arguments}"));
        let plain = self.llvm(&format!("{tool} program"));
        assert_eq!(self.link(CACHE, arguments).stderr, "");
        [plain, self.llvm(&format!("{tool} program"))]
    }
}

#[test]
fn options_for_the_back_ends_reach_the_compiler() {
    let Some(project) = Project::greeter() else { return };
    project.compile(
        "lib.c",
        &format!("__thread int mine = 1; int *own(void) {{ return &mine; }} {LIB}"),
        "-fPIC -g",
    );
    let shared = "lib.o -shared -nostdlib";
    let [unchanged, _] = project.both_ways(shared, "llvm-objdump -hdt");
    for flags in [
        "-Wl,-mllvm,-align-all-functions=12",
        "-femulated-tls",
        "-mtls-dialect=gnu2",
        "-fstack-size-section",
        "-g -gdwarf-aranges",
        "-Wl,--lto-basic-block-address-map",
    ] {
        let [plain, ours] = project.both_ways(&format!("{shared} {flags}"), "llvm-objdump -hdt");
        assert!(plain == ours && plain != unchanged, "{flags}:\n{plain}\n{ours}");
    }
    project.compile("lib.c", LIB, "-fPIC -fcs-profile-generate");
    let flags = "-Wl,--lto-cs-profile-generate,--lto-cs-profile-file=x.profraw";
    let [plain, ours] = project.both_ways(&format!("{shared} {flags}"), "llvm-objdump -h");
    assert!(plain.contains("__llvm_prf_cnts") && plain == ours, "{plain}\n{ours}");
}

#[test]
fn risc_v_keeps_its_abi() {
    let Some(project) = Project::new() else { return };
    let target = "--target=riscv32-unknown-elf -march=rv32if -mabi=ilp32f";
    project.compile("r.c", "float f(float x) { return x + x; }", target);
    let [plain, ours] =
        project.both_ways(&format!("{target} r.o -nostdlib -Wl,-e,f"), "llvm-readelf -hA");
    assert!(plain.contains("single-float ABI") && plain == ours, "{plain}\n{ours}");
}

#[test]
fn an_option_that_cannot_follow_gets_a_warning() {
    let Some(project) = Project::greeter() else { return };
    for (flags, parts) in [
        (
            "-fsave-optimization-record",
            ["--opt-remarks-filename", "remote-compiler-arg=-fsave-opt"],
        ),
        ("-Wl,-mllvm,-trap-func=stop", ["-mllvm -trap-func=stop", "does not reach the compiler"]),
        ("-Wl,-mllvm,-import-full-type-definitions", ["may change the import", "as lld asked"]),
    ] {
        let stderr = project.link(CACHE, &format!("{BOTH} {flags}")).stderr;
        assert!(
            parts.iter().all(|it| stderr.contains(it)) && stderr.lines().count() == 1,
            "{stderr}"
        );
        assert_eq!(project.output(), "hello\n");
    }
}

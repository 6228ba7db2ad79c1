//! Images inside object files, libraries, programs and archives that LLVM made.

use crate::sandbox::{B, GFX90A, SM_80, Sandbox};

fn with_binary() -> Option<Sandbox> {
    let s = Sandbox::with_llvm()?;
    s.run(&format!("llvm-offload-binary -o k.bin {SM_80} {GFX90A}"));
    s.write("host.c", "int host;");
    Some(s)
}

fn embed(s: &Sandbox, triple: &str, out: &str) {
    s.run(&format!(
        "clang -cc1 -triple {triple} -emit-obj -fembed-offload-object=k.bin host.c -o {out}"
    ));
}

/// Puts `k.bin` in a section that the linker keeps.
fn assemble(s: &Sandbox, triple: &str, section: &str, out: &str) {
    s.write("host.s", format!(".section {section}\n.incbin \"k.bin\"\n"));
    s.run(&format!("llvm-mc -triple={triple} -filetype=obj host.s -o {out}"));
}

#[track_caller]
fn assert_holds_both(s: &Sandbox, file: &str) {
    assert_eq!(s.column(file, "arch"), ["sm_80", "gfx90a:xnack+"], "{file}");
    assert_eq!(
        s.run(&format!("offload extract {file} --image=file=-,kind=hip")).stdout,
        B,
        "{file}"
    );
}

#[test]
fn elf_and_coff_objects() {
    let Some(s) = with_binary() else { return };
    for triple in [
        "x86_64-linux-gnu",
        "i686-linux-gnu",
        "powerpc64-linux-gnu",
        "x86_64-windows-msvc",
        "aarch64-windows-gnu",
    ] {
        embed(&s, triple, triple);
        assert_holds_both(&s, triple);
    }
    s.run("ld.lld -r x86_64-linux-gnu --allow-multiple-definition x86_64-linux-gnu -o twice.o");
    assert_eq!(s.json("twice.o").len(), 4);
    s.run("clang -c host.c -o plain.o");
    s.fail("offload extract plain.o --out-dir out", "plain.o: no offload images");
}

#[test]
fn linked_files() {
    let Some(s) = with_binary() else { return };
    assemble(&s, "x86_64-linux-gnu", ".llvm.offloading,\"a\"", "elf.o");
    s.run("ld.lld -shared -s elf.o -o lib.so");
    assert_holds_both(&s, "lib.so");
    s.run("llvm-objcopy --only-keep-debug lib.so lib.debug");
    assert!(s.json("lib.debug").is_empty());

    assemble(&s, "x86_64-windows-msvc", ".llvm.offloading", "coff.obj");
    s.run("lld-link /dll /noentry coff.obj /out:lib.dll");
    assert_holds_both(&s, "lib.dll");
}

#[test]
fn mach_o() {
    let Some(s) = with_binary() else { return };
    assemble(&s, "arm64-apple-macos", "__DATA,.llvm.offloading", "arm.o");
    assemble(&s, "x86_64-apple-macos", "__HIP,__hip_fatbin", "intel.o");
    s.run("ld64.lld -dylib -arch arm64 -platform_version macos 13 13 arm.o -o lib.dylib");
    for file in ["arm.o", "intel.o", "lib.dylib"] {
        assert_holds_both(&s, file);
    }
    s.run("llvm-lipo -create arm.o intel.o -output universal.o");
    assert_eq!(s.json("universal.o").len(), 4);
}

#[test]
fn archives() {
    let Some(s) = with_binary() else { return };
    std::fs::create_dir(s.path("lib")).unwrap();
    embed(&s, "x86_64-linux-gnu", "a-member-with-a-long-name.o");
    for format in ["gnu", "bsd", "darwin", "coff"] {
        s.run(&format!(
            "llvm-ar --format={format} rc {format}.a host.c a-member-with-a-long-name.o"
        ));
        assert_holds_both(&s, &format!("{format}.a"));
    }
    assert_eq!(s.column("bsd.a", "source")[0], "bsd.a(a-member-with-a-long-name.o)");

    s.run("llvm-ar rc --thin lib/thin.a host.c a-member-with-a-long-name.o");
    assert_holds_both(&s, "lib/thin.a");
    s.run("offload extract lib/thin.a --archive --image=file=out.a,kind=hip");
    assert_eq!(s.run("llvm-ar p out.a").stdout, B);
    std::fs::remove_file(s.path("a-member-with-a-long-name.o")).unwrap();
    s.fail("offload inspect lib/thin.a", "cannot read the member lib/../a-member");
}

#[test]
fn bitcode_objects_and_archives_of_them() {
    let Some(s) = with_binary() else { return };
    s.run("clang -c -flto host.c -o plain.o");
    assert_eq!(s.stdout("offload inspect --json plain.o"), "[]\n");
    for (mode, object) in [("full", "full.o"), ("thin", "thin.o")] {
        s.run(&format!(
            "clang -c -flto={mode} -Xclang -fembed-offload-object=k.bin host.c -o {object}"
        ));
        assert_holds_both(&s, object);
    }
    s.run("llvm-ar rc lto.a plain.o thin.o");
    assert_holds_both(&s, "lto.a");
    assert_eq!(s.column("lto.a", "source"), ["lto.a(thin.o)"; 2]);
    s.run("ours/llvm-offload-binary full.o --image=file=out.bin,kind=hip");
    assert_eq!(s.read("out.bin"), B);

    s.write("cut.o", &s.read("full.o")[..300]);
    s.fail("offload inspect cut.o", "cut.o");
}

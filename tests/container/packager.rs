//! Ours beside `llvm-offload-binary`, and in its place.

use crate::sandbox::{A, B, GFX90A, SM_80, Sandbox, succeed};

#[test]
fn each_reads_what_the_other_writes() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    s.write("lto.o", b"BC\xc0\xde");
    s.write("empty", "");
    let images = format!(
        "{SM_80} {GFX90A},feature=+a,feature=+b --image=file=lto.o,file=empty,triple=t,arch=,kind=sycl"
    );
    s.run(&format!("llvm-offload-binary -o theirs.bin {images}"));
    s.run(&format!("offload pack -o ours.bin {images}"));

    let listing = |name| s.stdout(&format!("llvm-objdump --offloading {name}"));
    assert!(listing("ours.bin").contains("gfx90a:xnack+"));
    assert_eq!(listing("ours.bin"), listing("theirs.bin"));
    // The order of the strings is that of a hash table in LLVM, so only the sizes can agree.
    assert_eq!(s.read("ours.bin").len(), s.read("theirs.bin").len());
    assert_eq!(s.column("theirs.bin", "image_kind"), ["cubin", "object", "bitcode", "none"]);

    for reader in ["llvm-offload-binary ours.bin", "offload extract theirs.bin"] {
        s.write("x", "");
        s.write("y", "");
        s.run(&format!(
            "{reader} --image=file=x,arch=sm_80 --image=file=y,kind=hip,feature=+a,feature=+b"
        ));
        assert_eq!((s.read("x"), s.read("y")), (A.to_vec(), B.to_vec()), "{reader}");
    }
}

#[test]
fn the_same_arguments_give_the_same_files() {
    let Some(theirs) = Sandbox::with_llvm() else {
        return;
    };
    let ours = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}-o wide\r\n--image=file=b.o\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    theirs.run(&format!(
        "llvm-offload-binary -o k.bin {SM_80} {GFX90A} --image=file=b.o,triple=nvptx64-nvidia-cuda"
    ));
    for s in [&theirs, &ours] {
        s.write("k.bin", theirs.read("k.bin"));
        s.write("outer", "\u{feff}-o 'with space'\n\t@inner \"\"");
        s.write("inner", r#"--image=file=b.o,"triple=a b"\ c'\''"#);
        s.write("utf16", &utf16);
    }
    for arguments in [
        "-o p1 --image=file=b.o,triple=t,kind=cuda",
        "--o=p2 -image file=a.cubin,file=b.o,triple=t",
        "-o p0 -o p3 --image file=b.o,kind=unknown --color",
        "-o p4 --image=file=b.o,bare",
        "-o p5",
        "@outer",
        "@utf16",
        "k.bin --image=file=e1,arch=sm_80 --image=file=e2,kind=hip",
        "--image=file=e3,triple=nvptx64-nvidia-cuda --archive=false -- k.bin",
        "k.bin --image=file=e4,arch=",
        "k.bin --image=triple=nvptx64-nvidia-cuda",
        "",
        "-h",
        "--version",
        "-o f1 --image=triple=t",
        "-o f2 --image=file=gone",
        "-o f3 k.bin",
        "-of4",
        "-o",
        "k.bin k.bin",
        "k.bin --archive --image=arch=sm_80",
        "k.bin --archive=maybe",
        "@gone",
    ] {
        let outcome = |s: &Sandbox, tool| {
            let status = s.command(&format!("{tool} {arguments}")).output().unwrap().status;
            let files = s.names(".").into_iter().filter(|name| name != "ours");
            (
                status.code(),
                files
                    .map(|name| (s.read(&name).escape_ascii().to_string(), name))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(
            outcome(&ours, "ours/llvm-offload-binary"),
            outcome(&theirs, "llvm-offload-binary"),
            "{arguments}"
        );
    }
}

#[test]
fn a_response_file_that_includes_itself_is_an_error() {
    let s = Sandbox::new();
    s.write("loop", "@loop @loop");
    s.fail("ours/llvm-offload-binary @loop", "loop includes itself");
}

#[test]
fn the_old_name_with_a_version_works_too() {
    let s = Sandbox::new();
    s.run(&format!("ours/clang-offload-packager-19 -o k.bin {SM_80}"));
    assert_eq!(s.column("k.bin", "arch"), ["sm_80"]);
}

#[test]
fn an_archive_of_images_has_an_index() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    for name in ["one", "two"] {
        s.write("k.c", format!("static int own; int missing(void); int {name}(void) {{ return own++ + missing(); }}"));
        s.run(&format!("clang -c k.c -o {name}.o"));
    }
    s.run(&format!(
        "offload pack -o k.bin --image=file=one.o,file=b.o,file=two.o,triple=t {SM_80}"
    ));
    s.run("llvm-offload-binary k.bin --archive --image=file=theirs.a,triple=t");
    s.run("offload extract k.bin --archive --image=file=ours.a,triple=t");
    assert_eq!(s.run("llvm-ar p ours.a").stdout, s.run("llvm-ar p theirs.a").stdout);
    let index = s.stdout("llvm-nm --print-armap ours.a");
    assert!(index.starts_with("Archive map\none in k-t.0.o\ntwo in k-t.2.o\n\n"), "{index}");
}

const PROGRAM: &str = r#"
#include <omp.h>
#include <stdio.h>
int main(void) {
  int on_host = 1, sum = 0;
#pragma omp target map(tofrom : on_host, sum)
  {
    on_host = omp_is_initial_device();
    for (int i = 1; i <= 100; i++)
      sum += i;
  }
  printf("on_host=%d sum=%d\n", on_host, sum);
}
"#;

#[test]
fn clang_builds_a_working_program_with_our_packager() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    s.write("main.c", PROGRAM);
    let build = "clang -Wall -Wextra -Werror -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -B ours -v main.c -o app";
    let log = String::from_utf8(s.run(build).stderr).unwrap();
    assert!(log.contains("ours/llvm-offload-binary"), "{log}");

    let libraries = s.stdout("llvm-config --libdir");
    let output = succeed(s.command("./app").env("LD_LIBRARY_PATH", libraries.trim()));
    assert_eq!(output.stdout, b"on_host=0 sum=5050\n");
    s.run("offload extract app --image=file=ours.so,kind=openmp");
    s.run("llvm-offload-binary app --image=file=theirs.so,kind=openmp");
    assert!(s.read("ours.so") == s.read("theirs.so"));
}

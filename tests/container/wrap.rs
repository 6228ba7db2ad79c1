//! `offload wrap`: its objects link with both linkers, and run on both runtimes.

use crate::sandbox::{GFX90A, SM_80, Sandbox, succeed};

const DEVICE: &str = "long bias = 1; void add(void *environment, long *x) { *x += bias; }";

/// It sets the flag that rustc does.
const HOST: &str = r#"#include <stdio.h>
    extern char add_id; long bias = 40;
    int __tgt_target_kernel(void *, long, int, int, void *, void *);
    void __tgt_target_data_update_mapper(void *, long, int, void *, void *, long *, long *, void *, void *);
    struct { int words[4]; char *text; } place = {{0, 2}, ";unknown;unknown;0;0;;"};
    static int launch(long *x) {
        void *global = &bias; long size = 8, to = 1, both = 0x23;
        struct { int version, count; void *lists[6]; long trips, flags; int sizes[7]; } args = {3, 1, {&x, &x, &size, &both}, 0, 0x40};
        __tgt_target_data_update_mapper(&place, -1, 1, &global, &global, &size, &to, 0, 0);
        return __tgt_target_kernel(&place, -1, 1, 1, &add_id, &args);
    }
    static long x = 2;
    __attribute__((constructor)) static void early(void) { launch(&x); }
    int main(void) { int status = launch(&x); printf("%ld", x); return status; }"#;

fn with_images() -> Option<Sandbox> {
    let s = Sandbox::with_llvm()?;
    s.write("device.c", DEVICE);
    s.write("host.c", HOST);
    s.run("clang -shared -fPIC -Wl,-Bsymbolic device.c -o device.o");
    s.run("offload pack -o host.bin --image=file=device.o,triple=x86_64-pc-linux-gnu,kind=openmp");
    s.run(&format!("offload pack --format-version=2 -o gpus.bin {SM_80} {SM_80}"));
    Some(s)
}

#[test]
fn a_wrapped_program_runs_on_llvms_runtime_and_on_ours() {
    let Some(s) = with_images() else { return };
    s.run("offload wrap gpus.bin host.bin --kernel add --variable bias=8 -o register.o");
    assert_eq!(s.column("register.o", "arch"), ["sm_80", "sm_80", ""]);
    let libraries = format!("-L{} -lomptarget -lomp", s.stdout("llvm-config --libdir").trim());
    for flags in ["-no-pie", "-pie -Wl,--gc-sections,-z,text", "-fuse-ld=lld -Wl,--gc-sections"] {
        let linked = s.run(&format!("clang host.c register.o {libraries} {flags} -o app"));
        assert_eq!(linked.stderr, b"");
        for line in ["./app", "offload run -- ./app"] {
            assert_eq!(
                succeed(s.command(line).env("OMP_TARGET_OFFLOAD", "mandatory")).stdout,
                b"82",
                "{line} {flags}"
            );
        }
    }
}

#[test]
fn the_code_for_aarch64_makes_the_calls_that_llvms_does() {
    let Some(s) = with_images() else { return };
    s.run("offload wrap host.bin --target aarch64-linux-gnu -o ours.o");
    s.run("llvm-offload-wrapper --triple=aarch64-linux-gnu --kind=openmp host.bin -o llvm.bc");
    s.run("clang --target=aarch64-linux-gnu -O2 -fPIC -c llvm.bc -o llvm.o");
    let [ours, llvm] = ["ours", "llvm"].map(|name| {
        s.run(&format!("ld.lld -shared {name}.o -o {name}.so"));
        let listing = s.stdout(&format!("llvm-objdump -d -j .text {name}.so"));
        assert!(!listing.contains("unknown"), "{listing}");
        let mut calls: Vec<_> = listing
            .lines()
            .filter(|it| it.ends_with("@plt>"))
            .map(|it| it.rsplit('<').next().unwrap().to_owned())
            .collect();
        calls.sort();
        calls
    });
    assert_eq!((ours.len(), ours), (3, llvm));
}

#[test]
fn what_cannot_be_wrapped_is_named() {
    let s = Sandbox::new();
    s.run(&format!("offload pack -o k.bin {SM_80}"));
    s.run(&format!("offload pack -o hip.bin {GFX90A}"));
    s.write("short.bin", &s.read("k.bin")[..50]);
    for (args, cause) in [
        ("a.cubin", "a.cubin: not an OffloadBinary"),
        ("short.bin", "short.bin: byte 8"),
        ("hip.bin", "hip.bin: an image is of kind hip"),
        ("k.bin --kernel a --kernel b=a_id", "two entries have the name `a_id`"),
        ("k.bin --kernel a=", "\"\" cannot be the name"),
        ("k.bin --variable v", "it is not NAME=BYTES"),
        ("k.bin --variable v=0", "`v` has no size"),
    ] {
        s.fail(&format!("offload wrap -o out.o {args}"), cause);
    }
    for triple in ["riscv64-linux-gnu", "x86_64-pc-windows-msvc"] {
        assert_eq!(
            s.command(&format!("offload wrap -o out.o k.bin --target {triple}"))
                .output()
                .unwrap()
                .status
                .code(),
            Some(2)
        );
    }
}

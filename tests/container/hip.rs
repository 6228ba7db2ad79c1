//! HIP's bundles, where each of LLVM's tools has a fault.

use offload_kit::format::bundle::{Bundle, CompressedBundle, Compression};

use crate::sandbox::{A, B, Sandbox, succeed};

const HOST: &str = "host-x86_64-unknown-linux-gnu-";
const GPU: &str = "hipv4-amdgcn-amd-amdhsa--";

/// A bundle with `a.cubin` for one architecture and `b.o` for another.
fn bundle(s: &Sandbox, [first, second]: [&str; 2], compressed_version: Option<&str>) -> Vec<u8> {
    s.write("host", "");
    let mut command = s.command(&format!(
        "clang-offload-bundler --type=o --bundle-align=4096 --targets={HOST},{GPU}{first},{GPU}{second} \
         --input=host --input=a.cubin --input=b.o --output=bundle"
    ));
    if let Some(version) = compressed_version {
        command.arg("--compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", version);
    }
    succeed(&mut command);
    s.read("bundle")
}

/// Makes `hip.o`, with the bundles aligned as a linker would leave them.
fn add_to_object(s: &Sandbox, bundles: &[Vec<u8>]) {
    let padded = |bundle: &Vec<u8>| [bundle.clone(), vec![0; 4096 - bundle.len() % 4096]].concat();
    s.write("section", bundles.iter().flat_map(padded).collect::<Vec<_>>());
    s.write("host.c", "int host;");
    s.run("clang -c host.c");
    s.run("llvm-objcopy --add-section .hip_fatbin=section host.o hip.o");
}

/// `llvm-objdump --offloading` gives wrong bytes for a compressed bundle and inverts its filter,
/// and `llvm-offload-binary` extracts nothing.
#[test]
fn the_right_bytes_for_the_right_architecture() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    for version in [None, Some("2"), Some("3")] {
        add_to_object(&s, &[bundle(&s, ["gfx906", "gfx90a:xnack+"], version)]);
        for tool in ["offload extract", "ours/llvm-offload-binary"] {
            assert_eq!(s.run(&format!("{tool} hip.o --image=file=-,arch=gfx906")).stdout, A);
            assert_eq!(
                s.run(&format!("{tool} hip.o --image=file=-,arch=gfx90a:xnack+,kind=hip")).stdout,
                B
            );
            s.fail(&format!("{tool} hip.o --image=file=x,arch=gfx942"), "no image matches");
        }
        let written = s.stdout("offload extract hip.o --out-dir out --image=arch=gfx906");
        assert_eq!(written, "out/hip-amdgcn-amd-amdhsa-gfx906.0.bin\n");
    }
}

/// `clang-offload-bundler` cannot list two compressed bundles in a row.
#[test]
fn several_bundles_in_one_section() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    let bundles = [
        bundle(&s, ["gfx906", "gfx908"], Some("3")),
        bundle(&s, ["gfx942", "gfx906"], Some("2")),
        bundle(&s, ["gfx1100", "gfx12-generic"], None),
    ];
    add_to_object(&s, &bundles);
    s.write("raw", bundles.concat());
    for file in ["hip.o", "raw"] {
        assert_eq!(
            s.column(file, "arch"),
            ["gfx906", "gfx908", "gfx942", "gfx906", "gfx1100", "gfx12-generic"]
        );
    }
    let formats: Vec<_> = s
        .json("hip.o")
        .iter()
        .step_by(2)
        .map(|i| format!("{} {}", i["format"], i["version"]))
        .collect();
    assert_eq!(
        formats,
        [r#""compressed-bundle" 3"#, r#""compressed-bundle" 2"#, r#""bundle" null"#]
    );
    s.run("offload extract hip.o --archive --image=file=out.a,arch=gfx906");
    assert_eq!(s.run("llvm-ar p out.a").stdout, [A, B].concat());
}

#[test]
fn llvm_reads_our_bundles() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    let id = format!("{GPU}gfx906");
    let plain = Bundle::build([(HOST, &[][..]), (&id, B)], 4096).unwrap();
    let [zlib, zstd] = [Compression::Zlib, Compression::Zstd]
        .map(|method| CompressedBundle::build(&plain, method).unwrap());
    // No LLVM here writes version 1, so its reader vouches for our idea of that header.
    let version_1 = |v2: &[u8]| [b"CCOB\x01\0", &v2[6..8], &v2[12..]].concat();
    for bytes in [version_1(&zlib), version_1(&zstd), zlib, zstd, plain] {
        s.write("bundle", bytes);
        s.write("out", "");
        s.run(&format!(
            "clang-offload-bundler --unbundle --type=o --targets={id} --input=bundle --output=out"
        ));
        assert_eq!(s.read("out"), B);
        assert_eq!(s.run("offload extract bundle --image=file=-").stdout, B);
    }
}

const KERNEL: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void fill(int *out) { *out = 1; }
"#;

#[test]
fn what_clang_compiles() {
    let Some(s) = Sandbox::with_llvm() else {
        return;
    };
    s.write("k.hip", KERNEL);
    let compile =
        "clang -Wall -Wextra -Werror -c k.hip -nogpulib -nogpuinc --offload-arch=gfx942:xnack-";
    for (flags, format, kind) in [
        ("", "bundle", "object"),
        ("--offload-compress", "compressed-bundle", "object"),
        ("-fgpu-rdc --no-offload-new-driver", "bundle", "bitcode"),
        ("-fgpu-rdc --offload-new-driver", "offload-binary", "bitcode"),
    ] {
        s.run(&format!("{compile} {flags}"));
        let found = ["format", "image_kind", "offload_kind", "triple", "arch"]
            .map(|key| s.column("k.o", key));
        assert_eq!(
            found,
            [[format], [kind], ["hip"], ["amdgcn-amd-amdhsa"], ["gfx942:xnack-"]],
            "{flags}"
        );
        s.run("offload extract k.o --image=file=device");
        assert!(s.stdout("llvm-nm device").contains("_Z4fillPi"), "{flags}");
    }
}

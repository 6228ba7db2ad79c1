//! The bytes of globals in a section.

use lto_import::{ErrorKind, section_globals};

use crate::project::{Project, tools};

fn check_embedded_images(version: u32) {
    let (Some(project), Some(tools)) = (Project::new(), tools(version)) else {
        return;
    };
    let images: [Vec<u8>; 4] =
        [(0..=255).cycle().take(70_000).collect(), b"text\0".into(), b"plain".into(), vec![0; 9]];
    project.write(
        "host.c",
        r#"__attribute__((section("other"))) int other = 1; int f(void) { return other; }"#,
    );
    let mut compile = format!("{}/clang -g -c host.c", tools.display());
    for (number, image) in images.iter().enumerate() {
        project.write(&number.to_string(), image);
        compile += &format!(" -Xclang -fembed-offload-object={number}");
    }
    for lto in ["-flto", "-flto=thin"] {
        project.run(&format!("{compile} {lto}"));
        let file = project.read("host.o");
        let found = section_globals("host.o", &file, ".llvm.offloading").unwrap();
        assert!(found.iter().map(|global| global.bytes()).eq(&images), "LLVM {version} {lto}");
        assert_eq!(found[0].name(), "llvm.embedded.object");
        assert_eq!(section_globals("host.o", &file, ".absent").unwrap(), []);
        assert_eq!(
            section_globals("host.o", &file, "other").unwrap_err().kind(),
            ErrorKind::Unsupported
        );
        assert_eq!(
            section_globals("host.o", &file[..999], "other").unwrap_err().kind(),
            ErrorKind::Damaged
        );
    }
}

#[test]
fn images_embedded_by_llvm_19() {
    check_embedded_images(19);
}

#[test]
fn images_embedded_by_llvm_22() {
    check_embedded_images(22);
}

#[test]
#[ignore = "needs clang 20, 21 and 23, in LLVM_20_BIN and so on"]
fn images_embedded_by_other_versions() {
    [20, 21, 23].into_iter().for_each(check_embedded_images);
}

//! `BitcodeCompiler`, through the Rust API. The kernels come from rustc.

#![cfg(feature = "bitcode")]

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use offload_kit::BitcodeCompiler;
use offload_kit::runtime::{ErrorKind, Grid, Library, Program, Result};

fn bitcode(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let prelude = "#![no_std] #![allow(internal_features)] #![feature(link_llvm_intrinsics)]";
    fs::write(folder.path().join("k.rs"), format!("{prelude} {source}")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args([
        "-O",
        "-Awarnings",
        "--edition=2021",
        "--crate-type=lib",
        "--emit=llvm-bc",
        "k.rs",
    ]);
    assert!(rustc.env("RUSTC_BOOTSTRAP", "1").current_dir(&folder).status().unwrap().success());
    fs::read(folder.path().join("k.bc")).unwrap()
}

fn kernel(body: &str) -> Vec<u8> {
    bitcode(&format!(r#"#[no_mangle] pub unsafe extern "C" fn work(out: *mut u64) {{ {body} }}"#))
}

fn register(compiler: BitcodeCompiler, image: Vec<u8>) -> Result<Library> {
    offload_kit::runtime_builder().compiler(compiler).build().register(image)
}

fn load(library: &Library) -> Result<Program> {
    // SAFETY: the tests built the image.
    unsafe { library.load(&library.devices()[0]) }
}

fn run(library: &Library) -> u64 {
    let program = load(library).unwrap();
    let out = program.device().upload(&[0u64]).unwrap();
    // SAFETY: that is the kernel's parameter.
    unsafe { program.kernel("work").unwrap().launch(Grid::default(), &[(&out).into()]) }.unwrap();
    out.to_vec().unwrap()[0]
}

#[test]
fn threads_with_small_stacks_compile_at_the_same_time() {
    let libraries = [1, 2, 3].map(|value| {
        (register(BitcodeCompiler::new(), kernel(&format!("*out = {value};"))).unwrap(), value)
    });
    thread::scope(|scope| {
        for (library, value) in libraries.iter().cycle().take(9) {
            let builder = thread::Builder::new().stack_size(256 << 10);
            builder.spawn_scoped(scope, move || assert_eq!(run(library), *value)).unwrap();
        }
    });
}

#[test]
fn what_would_end_llvms_process_is_an_error_and_the_next_compile_works() {
    let for_a_gpu = r#"extern "C" { #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"] fn id() -> u32; }
        *out = id() as u64;"#;
    for (body, cause) in
        [(for_a_gpu, "Cannot select"), (r#"core::arch::asm!("nonsense");"#, "nonsense")]
    {
        let error = load(&register(BitcodeCompiler::new(), kernel(body)).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidImage);
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(run(&register(BitcodeCompiler::new(), kernel("*out = 7;")).unwrap()), 7);
    }
}

#[test]
fn warnings_go_to_the_handler() {
    let warnings = Arc::new(Mutex::new(String::new()));
    let seen = warnings.clone();
    let compiler = BitcodeCompiler::new().on_warning(move |text| *seen.lock().unwrap() += text);
    let image = kernel(r#"core::arch::asm!(".warning \"careful\""); *out = 5;"#);
    assert_eq!(run(&register(compiler, image).unwrap()), 5);
    assert!(warnings.lock().unwrap().contains("careful"));
}

#[test]
fn a_cut_off_image_is_refused_without_llvm() {
    let image = kernel("*out = 1;");
    for length in (8..image.len() / 2).step_by(61) {
        let compiler = BitcodeCompiler::new().llvm("/nonexistent");
        let error = register(compiler, image[..length].to_vec()).unwrap_err();
        assert!(error.to_string().contains("the bitcode image"), "{error}");
    }
}

#[test]
fn without_a_compiler_no_device_fits() {
    let library = offload_kit::runtime_builder().build().register(kernel("")).unwrap();
    assert_eq!(library.devices(), []);
}

//! Links the OpenMP library with the soname and the symbol version that programs ask for.
//!
//! rustc gives a `cdylib` a version script of its own, which leaves no room for ours.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let Ok(exports) = std::env::var("DEP_OFFLOAD_OMPTARGET_EXPORTS") else { return };
    println!("cargo::rerun-if-changed={exports}");
    let link = |arg: &str| println!("cargo::rustc-link-arg-bin=libomptarget-offload-kit={arg}");
    link("-shared");
    link("-Wl,-soname,libomptarget.so.22.1");
    link(&format!("-Wl,--version-script={exports}"));
    // Threads and exit handlers point into it, so it stays when the last user is closed.
    link("-Wl,-z,nodelete");
    // Its calls to its own exports must not end up in libomp's functions of the same names.
    link("-Wl,-Bsymbolic");
    let script = std::fs::read_to_string(&exports).expect("the export list is readable");
    for symbol in script.lines().filter_map(|line| line.strip_prefix("    ")?.strip_suffix(';')) {
        if symbol != "*" {
            link(&format!("-Wl,-u,{symbol}"));
        }
    }
}

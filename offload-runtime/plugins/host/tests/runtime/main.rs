//! The public API of offload-runtime, on this plugin.

mod arguments;
mod basics;
mod views;
mod warm;

use offload_runtime::Runtime;

fn host_runtime() -> Runtime {
    Runtime::builder().plugin(offload_plugin_host::plugin()).build()
}

fn host_image(source: &str) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("image.c"), source).unwrap();
    let mut cc = std::process::Command::new(format!("{}-linux-gnu-gcc", std::env::consts::ARCH));
    assert!(
        cc.current_dir(&dir)
            .args(["-shared", "-fPIC", "image.c", "-o", "image"])
            .status()
            .unwrap()
            .success()
    );
    std::fs::read(dir.path().join("image")).unwrap()
}

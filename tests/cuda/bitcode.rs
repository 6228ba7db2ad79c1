//! Bitcode for NVPTX. The double assembles each PTX with ptxas.

use crate::rig::{Driver, expect, output_of, rig, root};
use crate::support::succeed;

#[test]
fn a_bitcode_image_reaches_the_driver_as_ptx_and_launches_as_a_cubin_does() {
    let Some(rig) = rig() else { return };
    let (source, program) = (root().join("tests/cuda/support/gpu_only.c"), rig.folder.join("jit"));
    let mut build = rig.tools.openmp(&source, &program, false);
    build.arg("-Wno-unused-command-line-argument");
    succeed(build.args(["-fopenmp-extensions", "-foffload-lto", "-fopenmp-target-jit"]));
    let launches = |log: &str| -> Vec<String> {
        log.lines().filter(|line| line.starts_with("cuda: launch")).map(Into::into).collect()
    };
    let from_cubin = output_of(rig.run(Driver::Double, rig.gpu_only()).arg("narrow"), 0);
    for llvm in ["/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1", "/usr/lib/llvm-22"] {
        for device in ["90", "100"] {
            let mut command = rig.run(Driver::Double, &program);
            command.env("OFFLOAD_LLVM", llvm).env("CUDA_DOUBLE_DEVICES", device);
            let log = output_of(command.arg("narrow"), 0);
            expect(&log, &["1 devices, on the device", &format!("load sm_{device}")]);
            assert_eq!(launches(&log), launches(&from_cubin));
        }
    }
}

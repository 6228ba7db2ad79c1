//! The whole stack without a GPU: clang's and NVIDIA's code for sm_90 on the simulator, under our
//! library and LLVM's, and with drivers that are missing or useless.

#![cfg(feature = "cli")]

mod bitcode;
#[path = "../../xtask/src/gpu_test/bundle.rs"]
mod bundle;
mod clang_23;
mod containers;
mod diagnostics;
#[path = "../openmp/directives.rs"]
#[allow(dead_code)]
mod directives;
mod drivers;
mod launches;
mod liboffload;
mod life_cycle;
mod nvidia;
mod opencl;
#[path = "../../offload-runtime/plugins/opencl/tests/support/mod.rs"]
mod pocl;
mod rig;
mod rpc;
mod runs;
#[path = "../../xtask/src/gpu_test/script.rs"]
mod script;
mod simulate;
mod submissions;
#[path = "../../xtask/src/gpu_test/suite.rs"]
mod suite;
#[path = "../../offload-runtime/plugins/cuda/tests/support/mod.rs"]
mod support;
#[path = "../../xtask/src/gpu_test/tools.rs"]
mod tools;

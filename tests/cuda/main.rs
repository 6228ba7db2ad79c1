//! The whole stack without a GPU: clang 19's sm_90 programs under `offload run`, on a test double
//! of the driver, on NVIDIA's stub, and with no driver.

#![cfg(feature = "cli")]

mod bitcode;
#[path = "../../xtask/src/gpu_test/bundle.rs"]
mod bundle;
#[path = "../openmp/directives.rs"]
#[allow(dead_code)]
mod directives;
mod drivers;
mod launches;
mod rig;
#[path = "../../xtask/src/gpu_test/script.rs"]
mod script;
mod suite;
#[path = "../../offload-runtime/plugins/cuda/tests/support/mod.rs"]
mod support;

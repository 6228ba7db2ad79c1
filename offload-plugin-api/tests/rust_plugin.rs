//! A plugin written in Rust, through its exported entry symbol.

#[path = "../examples/memory_only.rs"]
mod example;

use offload_plugin_api::client::{OpenDevice, StartedPlugin};
use offload_plugin_api::{ErrorKind, MemoryKind, PluginRef};

#[test]
fn the_example_passes_the_kit() {
    example::main();
}

#[test]
fn a_panic_becomes_an_error() {
    // SAFETY: the macro made the table.
    let plugin = unsafe { PluginRef::from_vtable(example::offload_plugin_entry(1).cast()) };
    let device = OpenDevice::open(&StartedPlugin::start(&plugin.unwrap()).unwrap(), 0).unwrap();
    // SAFETY: the example looks the address up before it frees anything.
    let error = unsafe { device.free(MemoryKind::Device, std::ptr::dangling_mut()) }.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Other);
    assert_eq!(error.to_string(), "the plugin panicked: a live block");
}

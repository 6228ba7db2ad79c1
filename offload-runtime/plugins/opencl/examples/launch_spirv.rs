//! Runs `kernel void KERNEL(global int *out)` on 16 threads, and prints what it wrote.

use offload_runtime::{Grid, MemoryKind, Runtime};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, name] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: launch_spirv FILE KERNEL".into());
    };
    let runtime = Runtime::builder().plugin(offload_plugin_opencl::plugin()).build();
    let library = runtime.register(std::fs::read(path)?)?;
    let Some(device) = library.devices().into_iter().next() else {
        return Err(format!("no device takes it: {:?}", runtime.skipped_plugins()).into());
    };
    let out = device.zeroed::<i32>(MemoryKind::Device, 16)?;
    // SAFETY: the user says that this is the kernel's type.
    unsafe { library.load(&device)?.kernel(name)?.launch(Grid::linear(1, 16), &[(&out).into()]) }?;
    println!("{:?}", out.to_vec()?);
    Ok(())
}

//! Compiles bitcode for the host device, and runs a kernel of it that has no parameters.

use offload_bitcode::BitcodeCompiler;
use offload_runtime::{Grid, Runtime};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (file, name) = args.next().zip(args.next()).ok_or("usage: run_kernel FILE KERNEL")?;
    let builder = Runtime::builder().plugin(offload_plugin_host::plugin());
    let library =
        builder.compiler(BitcodeCompiler::from_env()).build().register(std::fs::read(file)?)?;
    let device =
        library.devices().into_iter().next().ok_or("the file is not for this processor")?;
    // SAFETY: the user trusts the file, and has named a kernel without parameters.
    Ok(unsafe { library.load(&device)?.kernel(&name)?.launch(Grid::default(), &[]) }?)
}

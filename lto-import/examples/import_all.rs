//! Imports into each module named on the command line, from `MODULE.thinlto.bc` to
//! `MODULE.post.bc`, on as many threads as there are cores:
//!
//! ```text
//! cargo run --example import_all -- *.o
//! ```
//!
//! The threads share their sources, so each is read once and stays in memory.

use std::error::Error;
use std::sync::Mutex;

use lto_import::{FileSource, Importer, Index, SharedSource};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn import(module: &str, mut shared: &SharedSource<FileSource>) -> Result<()> {
    let index = Index::read(format!("{module}.thinlto.bc"))?;
    let imported = Importer::new().import(module, &index, &mut shared)?;
    std::fs::write(format!("{module}.post.bc"), imported.bitcode())?;
    let stats = imported.stats();
    println!("{module}: {} functions from {} modules", stats.functions, stats.sources);
    if let Some(need) = imported.index_need() {
        println!("{module}: compile it with its own index, as it has {need}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let modules = Mutex::new(std::env::args().skip(1).collect::<Vec<_>>());
    let next = || modules.lock().expect("no thread panics").pop();
    let shared = SharedSource::new(FileSource::new());
    let work = || std::iter::from_fn(next).try_for_each(|module| import(&module, &shared));
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

//! What a compiler would make: images, entry tables and the arrays of a construct.

use std::ffi::CStr;
use std::ptr::null;

use offload_runtime::Result;
use offload_runtime::openmp::*;

pub fn host_image(source: &str) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("image.c"), source).unwrap();
    let mut cc = std::process::Command::new("cc");
    assert!(
        cc.current_dir(&dir)
            .args(["-shared", "-fPIC", "image.c", "-o", "image"])
            .status()
            .unwrap()
            .success()
    );
    std::fs::read(dir.path().join("image")).unwrap()
}

/// Registers a library whose entries are a host address, a name and a size.
pub fn register(
    openmp: &OpenMp,
    key: usize,
    image: Vec<u8>,
    entries: &[(usize, &'static CStr, usize)],
) {
    let words =
        entries.iter().flat_map(|&(host, name, bytes)| [host, name.as_ptr() as usize, bytes, 0]);
    let entries = words.flat_map(usize::to_ne_bytes).collect::<Vec<_>>().leak();
    let registration = Registration {
        key,
        name: format!("library {key}"),
        memory: 0..0,
        images: vec![image.leak()],
        entries,
    };
    // SAFETY: all that it points to is leaked.
    unsafe { openmp.register(registration) }.unwrap();
}

/// The list items of one construct. The tests keep the memory that they name alive.
#[derive(Default)]
pub struct List {
    bases: Vec<usize>,
    starts: Vec<usize>,
    sizes: Vec<i64>,
    types: Vec<MapType>,
}

impl List {
    pub fn item(self, start: usize, bytes: usize, map_type: MapType) -> Self {
        self.based(start, start, bytes, map_type)
    }

    pub fn based(mut self, base: usize, start: usize, bytes: usize, map_type: MapType) -> Self {
        self.bases.push(base);
        self.starts.push(start);
        self.sizes.push(bytes as i64);
        self.types.push(map_type);
        self
    }

    fn with<T>(&mut self, device: i64, call: impl FnOnce(Construct<'_>) -> T) -> T {
        let (bases, starts, sizes, types) = (
            self.bases.as_mut_ptr(),
            self.starts.as_ptr(),
            self.sizes.as_ptr(),
            self.types.as_ptr(),
        );
        let items = Items { bases, starts, sizes, types, names: null(), mappers: null() };
        call(Construct {
            site: Site::default(),
            device,
            items: &items,
            item_count: self.bases.len(),
        })
    }

    pub fn data(
        &mut self,
        openmp: &OpenMp,
        operation: unsafe fn(&OpenMp, Construct<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: see the type.
        self.with(0, |construct| unsafe { operation(openmp, construct) })
    }

    pub fn target(
        &mut self,
        openmp: &OpenMp,
        device: i64,
        id: usize,
        request: Request,
    ) -> Result<RanOn> {
        // SAFETY: see the type.
        self.with(device, |construct| unsafe {
            openmp.target(construct, &Region { id, request, takes_environment: true })
        })
    }
}

/// The start of a `<kernel>_kernel_environment`.
pub fn kernel_environment(
    mode: u8,
    max_threads: i32,
    max_teams: i32,
    reduction_slots: i32,
) -> Vec<u8> {
    let fields = [1, max_threads, 1, max_teams, 8, reduction_slots].map(i32::to_le_bytes);
    [&[0, 0, mode, 0], fields.as_flattened()].concat()
}

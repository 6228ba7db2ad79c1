//! Places in the program, and the source lines of addresses in its code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use offload_runtime::openmp::observer::Context;

use crate::module::Module;

#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    Text(Arc<str>),
    /// A return address. It is looked up only for a report.
    Code(usize),
}

impl Place {
    pub fn of_construct(context: &Context<'_>) -> Self {
        Self::Text(crate::text::place_or_unknown(context).into())
    }
}

#[derive(Default)]
pub struct Lines {
    /// Device images have no file. Each is kept by its library's ID and the address that it lies at.
    images: BTreeMap<usize, (u64, Arc<[u8]>)>,
    known: HashMap<usize, String>,
}

impl Lines {
    pub fn add_image(&mut self, library: u64, module: &Module, image: &[u8]) {
        let same = self.images.values().find(|(id, bytes)| *id == library && **bytes == *image);
        let bytes = same.map_or_else(|| image.into(), |(_, bytes)| bytes.clone());
        self.images.insert(module.bias, (library, bytes));
        self.known.clear();
    }

    pub fn remove_images(&mut self, library: u64) {
        self.images.retain(|_, (id, _)| *id != library);
        self.known.clear();
    }

    pub fn name(&mut self, place: &Place) -> String {
        let code = match place {
            Place::Text(text) => return text.to_string(),
            Place::Code(code) => code.wrapping_sub(1),
        };
        let look_up = || {
            let Some(module) = Module::holding(code) else { return format!("{code:#x}") };
            let offset = (code - module.bias) as u64;
            let line = match self.images.get(&module.bias).filter(|_| module.is_image()) {
                Some((_, image)) => line_at(&**image, offset),
                None => std::fs::File::open(module.path())
                    .ok()
                    .and_then(|it| line_at(&object::ReadCache::new(it), offset)),
            };
            line.unwrap_or_else(|| {
                format!(
                    "{}+{offset:#x}",
                    if module.is_image() { "a device image" } else { &module.name }
                )
            })
        };
        self.known.entry(code).or_insert_with(look_up).clone()
    }
}

/// Of inlined calls, it is the innermost outside the system's headers.
#[cfg(feature = "lines")]
fn line_at<'a>(file: impl object::ReadRef<'a>, address: u64) -> Option<String> {
    use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
    use object::{Endianness, Object, ObjectSection};

    let elf = object::read::elf::ElfFile64::<Endianness, _>::parse(file).ok()?;
    let section = |id: SectionId| {
        let bytes = elf.section_by_name(id.name()).and_then(|it| it.data().ok());
        Ok::<_, ()>(EndianSlice::new(bytes.unwrap_or_default(), NativeEndian::default()))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let places: Vec<_> = std::iter::from_fn(|| frames.next().ok()?)
        .filter_map(|frame| {
            let place = frame.location?;
            Some(format!(
                "{}:{}:{}",
                place.file?,
                place.line.filter(|&it| it != 0)?,
                place.column.unwrap_or(0)
            ))
        })
        .collect();
    places
        .iter()
        .find(|it| !(it.starts_with("/usr/") && it.contains("/include/")))
        .or(places.first())
        .cloned()
}

#[cfg(not(feature = "lines"))]
fn line_at<'a>(_: impl object::ReadRef<'a>, _: u64) -> Option<String> {
    None
}

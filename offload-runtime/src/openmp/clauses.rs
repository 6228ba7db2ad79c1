//! Turning the compiler's arrays of list items into a plan.

use std::cell::Cell;
use std::ffi::c_void;

use offload_plugin_api::{Error, Result};

use super::data::{Link, LinkRule, MapType, Plan, Role, Section};
use super::observer::ConstructKind;
use super::source::Name;
use super::strided;
use crate::invalid;

const WORD: usize = size_of::<usize>();

/// A user-defined mapper. It calls [`push_component`] with the handle for each item that it maps.
pub type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, i64, MapType, Name);

/// A construct's list items, as the compiler lays them out in kernel arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Items {
    /// Written to for `use_device_ptr` and `use_device_addr`.
    pub bases: *mut usize,
    pub starts: *const usize,
    pub sizes: *const i64,
    pub types: *const MapType,
    /// May be null, like `mappers`.
    pub names: *const Name,
    pub mappers: *const Option<Mapper>,
}

#[derive(Clone, Copy)]
struct Item {
    base: usize,
    start: usize,
    bytes: usize,
    map_type: MapType,
    name: Name,
}

/// Where a kernel's argument comes from.
#[derive(Clone, Copy)]
pub enum Param {
    Literal(usize),
    /// The device address of this section's base.
    Section(usize),
    /// An index into `Clauses::privates`.
    Private(usize),
}

/// A variable of which the kernel gets a copy of its own.
pub struct Private {
    pub section: Section,
    /// For a private pointer: the section that it is to point to.
    pub pointee: Option<usize>,
    /// Its device address, once it has one.
    pub address: usize,
}

/// What a mapper's components take over from the item that it was called for.
#[derive(Clone, Copy)]
struct Expansion {
    parent: Item,
    components: usize,
}

#[derive(Default)]
pub struct Clauses {
    pub plan: Plan,
    pub params: Vec<Param>,
    pub privates: Vec<Private>,
    /// Items whose device addresses the program wants back, and their sections.
    pub returns: Vec<(usize, usize)>,
    pub kernel_args: Vec<u64>,
    /// Pointers matter to an exit only for their own storage, and to an update not at all.
    attaches: bool,
    is_update: bool,
    expansion: Option<Expansion>,
    error: Option<Error>,
}

/// Lends the calling thread's `Clauses`; or new ones if those are in use or already destroyed.
#[inline]
pub fn with_scratch<T>(work: impl FnOnce(&mut Clauses) -> T) -> T {
    const MAX_KEPT_SECTIONS: usize = 1 << 17;
    thread_local!(static SCRATCH: Cell<Option<Box<Clauses>>> = const { Cell::new(None) });
    let mut clauses = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut clauses);
    if clauses.plan.sections.capacity() <= MAX_KEPT_SECTIONS {
        let _ = SCRATCH.try_with(|scratch| scratch.set(Some(clauses)));
    }
    result
}

/// Adds an item that a mapper maps.
///
/// # Safety
/// `handle` is the one that the running mapper was given, and the item is as the compiler makes it.
#[inline]
pub unsafe fn push_component(
    handle: *mut c_void,
    base: usize,
    start: usize,
    size: i64,
    mut map_type: MapType,
    name: Name,
) {
    // SAFETY: the caller's promise.
    let clauses = unsafe { &mut *handle.cast::<Clauses>() };
    let Some(Expansion { parent, components }) = &mut clauses.expansion else { return };
    *components += 1;
    // The compiler passes on only `to` and `from`.
    map_type |=
        parent.map_type & (MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::HOLD);
    if start.wrapping_sub(parent.start) < parent.bytes {
        map_type |= parent.map_type & MapType::PRESENT;
    }
    let name = if name == Name::default() { parent.name } else { name };
    if let Some(item) = clauses.checked(Item { base, start, bytes: size as usize, map_type, name })
    {
        // SAFETY: the caller's promise.
        unsafe { clauses.add_mapped(item) };
    }
}

/// # Safety
/// As for [`push_component`].
#[inline]
pub unsafe fn component_count(handle: *mut c_void) -> usize {
    // SAFETY: the caller's promise.
    unsafe { &*handle.cast::<Clauses>() }
        .expansion
        .as_ref()
        .map_or(0, |expansion| expansion.components)
}

impl Clauses {
    /// # Safety
    /// `items` holds `count` items as the compiler makes them.
    #[inline]
    pub unsafe fn decode(
        &mut self,
        items: &Items,
        count: usize,
        kind: ConstructKind,
    ) -> Result<()> {
        self.plan.clear();
        self.params.clear();
        self.privates.clear();
        self.returns.clear();
        self.attaches = matches!(kind, ConstructKind::Target | ConstructKind::EnterData);
        self.is_update = kind == ConstructKind::Update;
        for index in 0..count {
            // SAFETY: the caller's promise.
            unsafe {
                let item = Item {
                    base: *items.bases.add(index),
                    start: *items.starts.add(index),
                    bytes: *items.sizes.add(index) as usize,
                    map_type: *items.types.add(index),
                    name: if items.names.is_null() {
                        Name::default()
                    } else {
                        *items.names.add(index)
                    },
                };
                let mapper = if items.mappers.is_null() { None } else { *items.mappers.add(index) };
                self.add(index, item, mapper);
            }
        }
        self.error.take().map_or(Ok(()), Err)
    }

    #[inline]
    unsafe fn add(&mut self, index: usize, item: Item, mapper: Option<Mapper>) {
        let has = |flags| item.map_type.contains(flags);
        // SAFETY: the promise made to `decode`.
        let param = unsafe {
            if has(MapType::LITERAL) {
                if has(MapType::POINTER_AND_OBJECT) {
                    // A lambda holds the address of a variable that it captured.
                    self.add_link(
                        item.base,
                        WORD,
                        Item { base: item.start, ..item },
                        LinkRule::IfMapped,
                    );
                }
                Param::Literal(item.base)
            } else if has(MapType::NON_CONTIGUOUS) {
                return self.add_strided(item, mapper);
            } else if self.checked(item).is_none() {
                return;
            } else if has(MapType::PRIVATE) {
                self.add_private(item)
            } else {
                let section = match mapper {
                    Some(mapper) if !has(MapType::ATTACH) => self.add_with_mapper(item, mapper),
                    _ => self.add_mapped(item),
                };
                if has(MapType::RETURN_PARAM) {
                    self.returns.push((index, section));
                }
                Param::Section(section)
            }
        };
        if has(MapType::TARGET_PARAM) {
            self.params.push(param);
        }
    }

    #[inline]
    fn checked(&mut self, item: Item) -> Option<Item> {
        if item.bytes <= isize::MAX as usize && item.start.checked_add(item.bytes).is_some() {
            return Some(item);
        }
        self.reject(item);
        None
    }

    #[cold]
    fn reject(&mut self, item: Item) {
        let name = item.name.text().map_or("a section".into(), |name| format!("`{name}`"));
        self.error.get_or_insert(invalid(format!(
            "{name} at {:#x} has the impossible size {}",
            item.start, item.bytes as isize
        )));
    }

    #[inline]
    fn push(&mut self, role: Role, item: Item) -> usize {
        self.plan.push(Section::new(
            role,
            item.start,
            item.bytes,
            item.base,
            item.map_type,
            item.name,
        ))
    }

    /// Returns the section of the item's data, whose base a kernel gets even for a pointer-and-object.
    #[inline]
    unsafe fn add_mapped(&mut self, item: Item) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            if item.map_type.contains(MapType::ATTACH) {
                self.add_attach(item)
            } else {
                self.add_object(Role::Mapped, item)
            }
        }
    }

    #[inline]
    unsafe fn add_object(&mut self, role: Role, item: Item) -> usize {
        if !item.map_type.contains(MapType::POINTER_AND_OBJECT) || self.is_update {
            return self.push(role, item);
        }
        let map_type = item.map_type & (MapType::CLOSE | MapType::HOLD | MapType::PRESENT);
        let pointer =
            self.push(Role::Mapped, Item { start: item.base, bytes: WORD, map_type, ..item });
        // SAFETY: with this flag, the base is the address of a pointer.
        let base = if self.attaches { unsafe { read_pointer(item.base) } } else { item.start };
        let pointee = self.push(role, Item { base, ..item });
        self.plan.links.push(Link { pointer, pointee, rule: LinkRule::Always });
        pointee
    }

    unsafe fn add_attach(&mut self, item: Item) -> usize {
        // SAFETY: with this flag, the base is the address of a pointer.
        let base = if self.attaches { unsafe { read_pointer(item.base) } } else { item.start };
        let rule = if item.map_type.contains(MapType::ALWAYS) {
            LinkRule::IfMapped
        } else {
            LinkRule::IfNew
        };
        self.add_link(item.base, item.bytes.max(WORD), Item { base, bytes: 0, ..item }, rule)
    }

    fn add_link(&mut self, at: usize, bytes: usize, pointee: Item, rule: LinkRule) -> usize {
        let role = if rule == LinkRule::IfNew { Role::LookupIfNew } else { Role::Lookup };
        let map_type = pointee.map_type & MapType::ALWAYS;
        let pointer =
            self.push(role, Item { base: at, start: at, bytes, map_type, name: pointee.name });
        let pointee = self.push(role, Item { map_type: MapType::empty(), ..pointee });
        self.plan.links.push(Link { pointer, pointee, rule });
        pointee
    }

    unsafe fn add_with_mapper(&mut self, item: Item, mapper: Mapper) -> usize {
        // The mapper may say nothing of the item as a whole, nor of the pointer to it.
        let map_type =
            item.map_type & (MapType::POINTER_AND_OBJECT | MapType::CLOSE | MapType::HOLD);
        // SAFETY: the caller's promise.
        let section = unsafe { self.add_object(Role::Lookup, Item { map_type, ..item }) };
        self.expansion = Some(Expansion { parent: item, components: 0 });
        // SAFETY: the compiler made the mapper for this item.
        unsafe {
            mapper(
                (&raw mut *self).cast(),
                item.base,
                item.start,
                item.bytes as i64,
                item.map_type,
                item.name,
            )
        };
        section
    }

    unsafe fn add_private(&mut self, item: Item) -> Param {
        let (mut item, mut pointee) = (item, None);
        if item.map_type.contains(MapType::ATTACH) {
            // SAFETY: the base is the address of a pointer.
            let base = unsafe { read_pointer(item.base) };
            pointee =
                Some(self.push(
                    Role::Lookup,
                    Item { base, bytes: 0, map_type: MapType::empty(), ..item },
                ));
            item = Item { start: item.base, bytes: item.bytes.max(WORD), ..item };
        }
        let section =
            Section::new(Role::Lookup, item.start, item.bytes, item.base, item.map_type, item.name);
        self.privates.push(Private { section, pointee, address: 0 });
        Param::Private(self.privates.len() - 1)
    }

    #[cold]
    unsafe fn add_strided(&mut self, item: Item, mapper: Option<Mapper>) {
        // SAFETY: the start of such an item is its descriptor.
        let Some(dimensions) = (unsafe { strided::read_descriptor(item.start as _, item.bytes) })
        else {
            self.error
                .get_or_insert(invalid("the descriptor of a non-contiguous section has no end"));
            return;
        };
        let base = match item.map_type.contains(MapType::POINTER_AND_OBJECT) {
            // SAFETY: the base is the address of a pointer.
            true => unsafe { read_pointer(item.base) },
            false => item.base,
        };
        let map_type = item.map_type - MapType::NON_CONTIGUOUS - MapType::POINTER_AND_OBJECT;
        strided::for_each_run(dimensions, &mut |offset, bytes| {
            // SAFETY: each run is a part of the item.
            unsafe {
                self.add(
                    0,
                    Item { base, start: base.wrapping_add(offset), bytes, map_type, ..item },
                    mapper,
                )
            };
        });
    }
}

/// The pointer may be a member of a packed structure.
#[inline]
unsafe fn read_pointer(at: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (at as *const usize).read_unaligned() }
}

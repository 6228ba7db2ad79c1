//! Making local what no other module needs.

use hashbrown::{HashMap, HashSet};

use super::{Decisions, leads_to_ifunc};
use crate::format::codes::COMDAT_NO_DEDUPLICATE;
use crate::format::global::{GlobalKind, Linkage};
use crate::ir::{GlobalId, INTERNALIZE_MARK, Module, StringId};

/// Symbols that the code generator reads or refers to.
const RESERVED: [&str; 7] = [
    "llvm.used",
    "llvm.compiler.used",
    "llvm.global_ctors",
    "llvm.global_dtors",
    "llvm.global.annotations",
    "__stack_chk_fail",
    "__stack_chk_guard",
];

#[derive(Default)]
struct Group {
    members: usize,
    is_needed: bool,
}

/// Returns how many globals became internal.
pub(super) fn internalize(module: &mut Module, decisions: &Decisions) -> usize {
    use GlobalKind::{Alias, Function, Variable};
    let globals = module.globals_of(&[Function, Variable, Alias]);
    // A comdat is internalized whole or not at all.
    let mut groups: HashMap<StringId, Group> = HashMap::new();
    for &id in &globals {
        if let Some(name) = comdat(module, id) {
            let group = groups.entry(name).or_default();
            group.members += 1;
            group.is_needed |= is_needed(module, decisions, id);
        }
    }
    let pinned = pinned(module);
    let mut count = 0;
    for id in globals {
        if let Some(name) = comdat(module, id) {
            if groups[&name].is_needed {
                continue;
            }
            // A group of several still ties their sections together, but no longer merges.
            if module[id].kind != Alias && groups[&name].members == 1 {
                module[id].comdat = None;
            } else if module[id].kind != Alias && !module.header.targets(&["wasm"]) {
                module.comdats.insert(name, COMDAT_NO_DEDUPLICATE);
            }
        } else if pinned.contains(&id) || is_needed(module, decisions, id) {
            continue;
        }
        if !module[id].binding.is_local() {
            module[id].binding.set_linkage(Linkage::Internal);
            count += 1;
        }
    }
    count
}

fn comdat(module: &Module, id: GlobalId) -> Option<StringId> {
    module[module.object(id)?].comdat
}

fn is_needed(module: &Module, decisions: &Decisions, id: GlobalId) -> bool {
    let global = &module[id];
    if global.is_declaration_for_linker()
        || global.binding.is_dll_export()
        || global.traits.externally_initialized
    {
        return true;
    }
    let is_local_to_link =
        decisions.summaries[id.index()].is_some_and(|summary| summary.linkage.is_local());
    !global.binding.is_local() && (!is_local_to_link || leads_to_ifunc(module, id))
}

/// The reserved symbols, and those in `llvm.used`.
fn pinned(module: &Module) -> HashSet<GlobalId> {
    let rpc_client = module.header.is_nvptx().then_some("__llvm_rpc_client");
    let reserved =
        RESERVED.into_iter().chain(rpc_client).filter_map(|name| module.find(name.as_bytes()));
    let used = module.find(b"llvm.used").and_then(|id| module[id].value);
    let used = used.into_iter().flat_map(|list| module.constants.parts(list));
    reserved.chain(used.filter_map(|element| module.constants.base(element))).collect()
}

/// Returns how many variables became internal.
pub fn internalize_marked_variables(module: &mut Module) -> usize {
    let mut count = 0;
    for id in module.globals_of(&[GlobalKind::Variable]) {
        let is_marked = module
            .attributes
            .own(module[id].attributes)
            .iter()
            .any(|attribute| attribute.has_key(INTERNALIZE_MARK));
        if is_marked && !module[id].is_declaration() && !module[id].binding.is_local() {
            module[id].binding.set_linkage(Linkage::Internal);
            count += 1;
        }
    }
    count
}

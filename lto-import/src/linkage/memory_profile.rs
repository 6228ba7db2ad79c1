//! Memory-profile data, which a pass after the import matches with the index.

use hashbrown::HashMap;

use crate::format::instruction::is_call;
use crate::format::metadata::TUPLE;
use crate::ir::{Attachment, GlobalId, Module, StringId};

/// Where an imported global came from.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The module's name in the index.
    pub module: StringId,
    pub source_filename: StringId,
}

/// The index also decides whether hints on single allocations are kept.
pub fn has_memory_profile(module: &Module) -> bool {
    let kinds =
        [&b"memprof"[..], b"callsite"].map(|name| module.metadata_kinds.find(&name.to_vec()));
    let may_have_hints = module.attributes.any(|attribute| attribute.has_key("memprof"));
    let is_hint =
        |list| module.attributes.own(list).iter().any(|attribute| attribute.has_key("memprof"));
    module.globals().into_iter().filter_map(|id| module[id].body.as_ref()).any(|body| {
        body.attachments.iter().any(|(_, attachment)| kinds.contains(&Some(attachment.kind)))
            || may_have_hints
                && body.records().any(|(start, operands)| {
                    is_call(start.payload()) && is_hint(operands[0].as_attributes())
                })
    })
}

/// Tells the cloning pass whose summary describes each function. LLVM marks only imports, and
/// finds the rest by the name of the file; ours has another name, so all are marked.
pub fn mark_origins(module: &mut Module, own_name: &str, imports: &HashMap<GlobalId, Origin>) {
    let own_name = module.pool.intern(own_name.as_bytes());
    for id in module.globals() {
        if module[id].body.is_none() {
            continue;
        }
        let origin = imports.get(&id);
        attach(module, id, "thinlto_src_module", origin.map_or(own_name, |origin| origin.module));
        if let Some(origin) = origin {
            attach(module, id, "thinlto_src_file", origin.source_filename);
        }
    }
}

fn attach(module: &mut Module, id: GlobalId, kind: &str, text: StringId) {
    let kind = module.metadata_kinds.intern(kind.into());
    let text = module.metadata.string(text);
    let node = module.metadata.intern(TUPLE, &[text.operand()]);
    module[id].attachments.retain(|attachment| attachment.kind != kind);
    module[id].attachments.push(Attachment { kind, node });
}

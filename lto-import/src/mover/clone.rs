//! Giving the clone of a function metadata of its own.

use hashbrown::HashMap;

use crate::format::metadata as code;
use crate::ir::{Attachment, Body, Metadata, NodeId};

/// Replaces what belongs to the function alone by copies: its subprogram, scopes and variables,
/// its loops and so on. Types, units and what was inlined into it stay shared.
pub fn separate_metadata(table: &mut Metadata, body: &mut Body, attachments: &mut [Attachment]) {
    let mut attached = attachments.iter().map(|attachment| attachment.node);
    let subprogram = attached.find(|&node| table.code(node) == code::SUBPROGRAM);
    let mut cloner = Cloner { table, subprogram, copies: HashMap::new(), unfinished: Vec::new() };
    for attachment in
        attachments.iter_mut().chain(body.attachments.iter_mut().map(|entry| &mut entry.1))
    {
        attachment.node = cloner.copy(attachment.node);
    }
    for op in &mut body.code {
        if let Some(node) = op.as_node() {
            *op = op.with_payload(cloner.copy(node).0);
        }
    }
    while let Some(copy) = cloner.unfinished.pop() {
        for place in 0..cloner.table.ops(copy).len() {
            let op = cloner.table.ops(copy)[place];
            if let Some(node) = op.as_node() {
                cloner.table.ops_mut(copy)[place] = op.with_payload(cloner.copy(node).0);
            }
        }
    }
}

struct Cloner<'a> {
    table: &'a mut Metadata,
    subprogram: Option<NodeId>,
    copies: HashMap<NodeId, NodeId>,
    /// Copies that still have the operands of their originals.
    unfinished: Vec<NodeId>,
}

impl Cloner<'_> {
    /// A uniqued node is copied even if nothing in it changes: LLVM's reader merges the two.
    fn copy(&mut self, node: NodeId) -> NodeId {
        if let Some(&copy) = self.copies.get(&node) {
            return copy;
        }
        let mut copy = node;
        if !self.is_shared(node) {
            let ops = self.table.ops(node).to_vec();
            copy = self.table.push(self.table.code(node), &ops);
            self.unfinished.push(copy);
        }
        self.copies.insert(node, copy);
        copy
    }

    fn is_shared(&self, mut node: NodeId) -> bool {
        let kind = self.table.code(node);
        if !self.table.is_node(node) || kind == code::COMPILE_UNIT || code::is_type(kind) {
            return true;
        }
        // The bound ends a cycle of scopes in a damaged file.
        for _ in 0..self.table.len() {
            let scope = match self.table.code(node) {
                code::SUBPROGRAM => return Some(node) != self.subprogram,
                code::LEXICAL_BLOCK | code::LEXICAL_BLOCK_FILE | code::LOCAL_VARIABLE => {
                    self.table.ops(node)[code::LOCAL_SCOPE].as_node()
                }
                _ => None,
            };
            let Some(scope) = scope else { break };
            node = scope;
        }
        false
    }
}

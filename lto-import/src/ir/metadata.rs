//! Metadata: strings, wrapped values and nodes.

use hashbrown::{HashMap, HashSet};

use super::op::{ConstantId, Kind, NodeId, Op, StringId, TypeId};
use super::records::Records;
use crate::format::metadata::{self as code, of_subprogram, of_type};

pub fn is_distinct(code: u32, ops: &[Op]) -> bool {
    code == code::DISTINCT_TUPLE || code::is_specialized(code) && ops[0].payload() & 1 != 0
}

/// Makes a record that of a distinct node, and returns its new code.
pub fn make_distinct(code: u32, ops: &mut [Op]) -> u32 {
    if !code::is_specialized(code) {
        return code::DISTINCT_TUPLE;
    }
    ops[0] = Op::new(Kind::Number, ops[0].payload() | 1);
    code
}

#[derive(Default)]
pub struct Metadata {
    records: Records,
    /// The composite type that stands for all those with an identifier.
    types_by_identifier: HashMap<StringId, NodeId>,
    identified_types: HashSet<NodeId>,
    /// Members of identified types, by what makes two of them the same under the ODR.
    members: HashMap<(u32, [Op; 3]), NodeId>,
}

impl Metadata {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn code(&self, id: NodeId) -> u32 {
        self.records.code(id.0)
    }

    #[inline]
    pub fn ops(&self, id: NodeId) -> &[Op] {
        self.records.ops(id.0)
    }

    #[inline]
    pub fn ops_mut(&mut self, id: NodeId) -> &mut [Op] {
        self.records.ops_mut(id.0)
    }

    pub fn is_distinct(&self, id: NodeId) -> bool {
        is_distinct(self.code(id), self.ops(id))
    }

    /// Adds a node that is merged with no other.
    pub fn push(&mut self, code: u32, ops: &[Op]) -> NodeId {
        NodeId(self.records.push(code, ops))
    }

    pub fn replace(&mut self, id: NodeId, code: u32, ops: &[Op]) {
        self.records.replace(id.0, code, ops);
    }

    /// Finds or adds a node that is not distinct.
    pub fn intern(&mut self, code: u32, ops: &[Op]) -> NodeId {
        // These are the most common, and each is in a scope that no other module has.
        if let code::LOCATION | code::LOCAL_VARIABLE = code {
            return self.push(code, ops);
        }
        match self.member_key(code, ops) {
            Some(key) => {
                let member = self.members.entry((code, key));
                *member.or_insert_with(|| NodeId(self.records.push(code, ops)))
            }
            None => NodeId(self.records.intern(code, ops)),
        }
    }

    fn member_key(&self, code: u32, ops: &[Op]) -> Option<[Op; 3]> {
        let key @ [scope, name, _] = match code {
            code::DERIVED_TYPE if ops[of_type::TAG].payload() == of_type::TAG_MEMBER => {
                [ops[of_type::SCOPE], ops[of_type::NAME], Op::NONE]
            }
            code::SUBPROGRAM => [
                ops[code::LOCAL_SCOPE],
                ops[of_subprogram::LINKAGE_NAME],
                ops[of_subprogram::TEMPLATE_PARAMETERS],
            ],
            _ => return None,
        };
        let is_member = name != Op::NONE && self.identified_types.contains(&scope.as_node()?);
        is_member.then_some(key)
    }

    pub fn identified_type(&self, identifier: StringId) -> Option<NodeId> {
        self.types_by_identifier.get(&identifier).copied()
    }

    pub fn identify_type(&mut self, identifier: StringId, id: NodeId) {
        self.types_by_identifier.entry(identifier).or_insert(id);
        self.identified_types.insert(id);
    }

    pub fn string(&mut self, string: StringId) -> NodeId {
        self.intern(code::STRING, &[string.into()])
    }

    pub fn constant(&mut self, of: TypeId, constant: ConstantId) -> NodeId {
        self.intern(code::VALUE, &[of.into(), constant.into()])
    }

    pub fn as_string(&self, op: Op) -> Option<StringId> {
        let id = op.as_node().filter(|&id| self.code(id) == code::STRING)?;
        self.ops(id)[0].as_bytes()
    }

    pub fn as_constant(&self, op: Op) -> Option<ConstantId> {
        let id = op.as_node().filter(|&id| self.code(id) == code::VALUE)?;
        self.ops(id)[1].as_constant()
    }

    pub fn as_tuple(&self, op: Op) -> Option<&[Op]> {
        let id = op.as_node()?;
        matches!(self.code(id), code::TUPLE | code::DISTINCT_TUPLE).then(|| self.ops(id))
    }

    /// Whether it is a node proper, which can be attached or listed.
    pub fn is_node(&self, id: NodeId) -> bool {
        !matches!(self.code(id), code::STRING | code::VALUE | code::ARGUMENT_LIST)
    }

    /// Whether it can appear only in the body of a function.
    #[inline]
    pub fn is_function_local(&self, id: NodeId) -> bool {
        match self.code(id) {
            code::VALUE => self.ops(id)[1].kind() == Kind::Local,
            other => other == code::ARGUMENT_LIST,
        }
    }
}

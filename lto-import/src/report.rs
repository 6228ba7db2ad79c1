//! What an import or a link gives back.

use std::fmt;

use crate::format::global::GlobalKind;

/// Counts of what was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Modules that were imported or linked from.
    pub sources: usize,
    /// Their sizes, added up.
    pub source_bytes: u64,
    /// Function definitions taken.
    pub functions: usize,
    /// Variable definitions taken.
    pub variables: usize,
    /// Aliases and ifuncs taken.
    pub aliases: usize,
    /// Locals of the destination that got a global name.
    pub promoted: usize,
    /// Definitions of the destination that the program never reaches.
    pub dead: usize,
    /// Definitions that became internal.
    pub internalized: usize,
}

impl Stats {
    pub(crate) fn count_source(&mut self, file: &[u8]) {
        self.sources += 1;
        self.source_bytes += file.len() as u64;
    }

    pub(crate) fn count(&mut self, kind: GlobalKind) {
        use GlobalKind::{Alias, Function, IFunc, Variable};
        *match kind {
            Function => &mut self.functions,
            Variable => &mut self.variables,
            Alias | IFunc => &mut self.aliases,
        } += 1;
    }
}

/// Why the compiler that finishes a module must be given the module's own index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexNeed {
    /// Control-flow integrity or devirtualization. Without the index, a check passes always or
    /// never.
    TypeTests,
    /// Memory-profile data. The index says which functions to clone.
    MemoryProfile,
    /// The index tells memory tagging which stack slots are safe.
    StackSafety,
    /// A partial sample profile is scaled by a count that is in the index.
    SampleProfile,
}

impl fmt::Display for IndexNeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TypeTests => "type tests (CFI or devirtualization)",
            Self::MemoryProfile => "memory-profile data",
            Self::StackSafety => "stack-safety data",
            Self::SampleProfile => "a partial sample profile",
        })
    }
}

/// A module after its imports.
#[derive(Clone, Debug)]
pub struct Imported {
    pub(crate) bitcode: Vec<u8>,
    pub(crate) index_need: Option<IndexNeed>,
    pub(crate) stats: Stats,
    pub(crate) warnings: Vec<String>,
}

impl Imported {
    /// The module as a bitcode file. See [`Self::index_need`] before compiling it.
    pub fn bitcode(&self) -> &[u8] {
        &self.bitcode
    }

    /// [`Self::bitcode`] without a copy.
    pub fn into_bitcode(self) -> Vec<u8> {
        self.bitcode
    }

    /// If this is `Some`, the module **is miscompiled** unless the compiler is given the index
    /// that it was imported with. Otherwise the index of an empty module will do.
    pub fn index_need(&self) -> Option<IndexNeed> {
        self.index_need
    }

    /// What was done.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Differences between the modules that LLVM, too, only warns of. Each names its file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// A module with the definitions that it needed from libraries.
#[derive(Clone, Debug)]
pub struct Linked {
    pub(crate) bitcode: Vec<u8>,
    pub(crate) undefined: Vec<String>,
    pub(crate) stats: Stats,
    pub(crate) warnings: Vec<String>,
}

impl Linked {
    /// The module as a bitcode file.
    pub fn bitcode(&self) -> &[u8] {
        &self.bitcode
    }

    /// [`Self::bitcode`] without a copy.
    pub fn into_bitcode(self) -> Vec<u8> {
        self.bitcode
    }

    /// The symbols that no library defines, apart from LLVM's intrinsics.
    pub fn undefined(&self) -> &[String] {
        &self.undefined
    }

    /// What was done.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Differences between the modules that LLVM, too, only warns of. Each names its file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

//! The `offload lto` commands. The importer itself is tested in its crate.

#![cfg(feature = "cli")]

mod distribute;
mod import;
#[path = "../../lto-import/tests/llvm/lua_sources.rs"]
mod lua_sources;
mod project;

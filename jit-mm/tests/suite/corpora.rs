//! Real programs, from both compilers.

use crate::loading::{call, load};
use crate::support::tools::{self, Compiler};

fn lua(cc: Option<Compiler>, flags: &str) {
    let Some(cc) = cc else { return };
    let folder = tools::lua_folder();
    let sources = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let sources = sources.filter(|path| path.extension().is_some_and(|extension| extension == "c"));
    let mut files: Vec<_> = sources
        .map(|path| cc.run(&[&path], &format!("-c -fPIC -DLUA_USE_LINUX {flags}")))
        .collect();
    assert!(files.len() > 30);
    files.push(cc.program("use_lua.c", &format!("-I{}", folder.display())));
    assert_eq!(call(&load(&files.iter().collect::<Vec<_>>()), "check"), 0);
}

fn sqlite(cc: Option<Compiler>) {
    let Some(cc) = cc else { return };
    let folder = tools::sqlite_folder();
    let library = cc.run(&[&folder.join("sqlite3.c")], "-c -fPIC -O0");
    let user = cc.program("use_sqlite.c", &format!("-I{}", folder.display()));
    assert_eq!(call(&load(&[&user, &library]), "check"), 0);
}

#[test]
fn lua_from_clang() {
    lua(tools::clang(), "-O1");
}

#[test]
fn lua_from_gcc() {
    lua(tools::gcc(), "-O1");
}

#[test]
fn sqlite_from_clang() {
    sqlite(tools::clang());
}

#[test]
fn sqlite_from_gcc() {
    sqlite(tools::gcc());
}

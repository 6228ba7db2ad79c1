//! A real program. `cargo xtask test-lto`, in the repository, checks more of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::project::Project;

/// The sources come with the `lua-src` crate.
fn lua_sources() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--filter-platform=host-tuple"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let metadata = String::from_utf8(output.stdout).unwrap();
    let is_manifest = |text: &&str| text.contains("lua-src") && text.ends_with("Cargo.toml");
    let manifest = metadata
        .split('"')
        .find(is_manifest)
        .unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    Path::new(manifest).with_file_name("lua-5.4.9")
}

#[test]
fn lua_with_debug_info_gives_the_same_objects_as_clang_and_runs() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("lua_main.c", include_str!("../programs/lua_main.c"));
    let mut names = vec!["lua_main".to_owned()];
    for entry in std::fs::read_dir(lua_sources()).unwrap() {
        let (entry, name) =
            entry.map(|entry| (entry.path(), entry.file_name().into_string().unwrap())).unwrap();
        project.write(&name, std::fs::read(entry).unwrap());
        names.extend(name.strip_suffix(".c").map(str::to_owned));
    }
    names.sort();
    let all =
        |extension| names.iter().map(|name| format!(" {name}.{extension}")).collect::<String>();
    project.run(&format!("clang -O2 -g -flto=thin -DLUA_USE_POSIX -c {}", all("c")));
    project.run(&format!(
        "clang -O2 -flto=thin -fuse-ld=lld -Wl,--thinlto-index-only -lm {}",
        all("o")
    ));
    for module in all("o").split_whitespace() {
        project.write(&format!("{module}.bc"), project.import(module).unwrap().bitcode());
        project.run(&format!("opt -passes=verify -disable-output {module}.bc"));
        project.check_object(module, false, "");
    }
    project.run(&format!("clang -fuse-ld=lld -lm -o lua {}", all("o.out")));
    assert_eq!(project.run("./lua"), "6765 BROWN,FOX,QUICK,THE 9 caught\n");
}

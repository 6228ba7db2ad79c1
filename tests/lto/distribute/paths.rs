//! Paths that lld garbles.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{CACHE, LIB, STABLE};
use crate::project::{Project, succeeded};

#[test]
fn any_path_links() {
    let Some(project) = Project::greeter() else { return };
    project.compile("lib.c", LIB, "");
    // In the last of each length, the damage runs on into the module's hash.
    let names: [&[u8]; 8] = [
        "bücher/lib.o".as_bytes(),
        "ü".as_bytes(),
        "aü".as_bytes(),
        "abü".as_bytes(),
        "abcü".as_bytes(),
        "日本語/é.o".as_bytes(),
        b"d\xff/l\xfe.o",
        b"d\xfe/l\xfe.o",
    ];
    for (number, name) in names.map(OsStr::from_bytes).into_iter().enumerate() {
        let file = project.path("").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::rename(project.path("lib.o"), &file).unwrap();
        for (options, flags) in
            [(CACHE, ""), (STABLE, ""), (CACHE, "-Wl,-mllvm,-import-full-type-definitions")]
        {
            let output = file.with_file_name(OsStr::from_bytes(b"out\xfd"));
            let mut link = project.link_command(options, &format!("main.o {flags}"));
            let (_, stderr) = succeeded(link.arg(name).arg("-o").arg(&output).output().unwrap());
            assert_eq!(
                stderr.lines().count(),
                usize::from(!flags.is_empty()),
                "{number}: {stderr}"
            );
            assert_eq!(succeeded(project.run(&output, "")).0, "hello\n");
        }
        // What stays behind is another module under a name that lld writes alike.
        project.compile("lib.c", &LIB.replace("count", &format!("count{number}")), "");
    }
}

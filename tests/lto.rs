//! The `offload lto` commands. The importer itself is tested in its crate.

#![cfg(feature = "cli")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

struct Project {
    folder: tempfile::TempDir,
    llvm: PathBuf,
}

impl Project {
    /// `main.o` calls `answer` in `lib.o`. Both are thin-linked.
    fn new(flags: &str) -> Option<Self> {
        let llvm: PathBuf =
            std::env::var_os("LLVM_22_BIN").unwrap_or_else(|| "/usr/lib/llvm-22/bin".into()).into();
        if !llvm.join("clang").exists() {
            assert!(std::env::var_os("CI").is_none(), "{} has no clang", llvm.display());
            // The test harness would swallow `eprintln!`.
            let mut stderr = std::io::stderr();
            writeln!(stderr, "skipped: {} has no clang", llvm.display()).unwrap();
            return None;
        }
        let project = Self { folder: tempfile::tempdir().unwrap(), llvm };
        project.write(
            "main.c",
            b"int answer(void); int (*volatile call)(void) = answer;
            int main(void) { return answer() + call() - 84; }",
        );
        project.write("lib.c", b"int answer(void) { return 42; }");
        project.llvm(&format!("clang -O2 -flto=thin {flags} -c main.c lib.c"));
        project.llvm("clang -O2 -flto=thin -fuse-ld=lld -Wl,--thinlto-index-only main.o lib.o");
        Some(project)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn run(&self, program: &Path, arguments: &str) -> Output {
        Command::new(program)
            .args(arguments.split_whitespace())
            .current_dir(&self.folder)
            .output()
            .unwrap()
    }

    fn llvm(&self, line: &str) -> String {
        let (tool, arguments) = line.split_once(' ').unwrap();
        succeeded(self.run(&self.llvm.join(tool), arguments)).0
    }

    fn offload(&self, arguments: &str) -> Output {
        self.run(env!("CARGO_BIN_EXE_offload").as_ref(), &format!("lto {arguments}"))
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &str, message: &str) {
        let entries = || std::fs::read_dir(&self.folder).unwrap().count();
        let (before, output) = (entries(), self.offload(arguments));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        assert!(stderr.contains(message), "{stderr}");
        assert_eq!(entries(), before, "it left a file behind");
    }
}

/// Standard output and standard error.
#[track_caller]
fn succeeded(output: Output) -> (String, String) {
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{stderr}");
    (stdout, stderr)
}

const IMPORT: &str = "import main.o --index main.o.thinlto.bc";

#[test]
fn import_writes_the_module_and_its_statistics() {
    let Some(project) = Project::new("") else {
        return;
    };
    let (_, stats) = succeeded(project.offload(&format!("{IMPORT} -o post.bc --stats")));
    assert!(stats.contains(" 1  functions taken"), "{stats}");
    assert!(project.llvm("llvm-dis post.bc -o -").contains("define available_externally"));
    assert!(project.offload(&format!("{IMPORT} -o -")).stdout == project.read("post.bc"));
    // A module that is named differently than in the link is found by its hash.
    assert!(
        project.offload("import ./main.o --index main.o.thinlto.bc -o -").stdout
            == project.read("post.bc")
    );
}

#[test]
fn a_bad_file_gives_status_1_and_no_output() {
    let Some(project) = Project::new("") else {
        return;
    };
    let (import, good) = (format!("{IMPORT} -o post.bc"), project.read("lib.o"));
    project.assert_fails(&format!("{IMPORT} -o absent/post.bc"), "absent/post.bc: cannot write");
    project.assert_fails("import main.o --index absent -o post.bc", "absent: cannot read");
    project.write("lib.o", &good[..good.len() / 2]);
    project.assert_fails(&import, "lib.o: at byte 0x");
    project.llvm("clang -O0 -flto=thin -c lib.c");
    project.assert_fails(&import, "lib.o: its hash is");
    project.llvm("clang -O2 -flto=full -c lib.c");
    project.assert_fails(&import, "lib.o: no ThinLTO summary");
    std::fs::remove_file(project.path("lib.o")).unwrap();
    project.assert_fails(&import, "lib.o: cannot read: No such file");
    project.assert_fails("link-needed main.o lib.o -o post.bc", "lib.o: cannot read");
}

#[test]
fn a_module_that_needs_its_index_is_written_only_with_keep_index() {
    let Some(project) = Project::new("-fsanitize=cfi-icall -fno-sanitize-ignorelist") else {
        return;
    };
    project.assert_fails(&format!("{IMPORT} -o post.bc"), "main.o: it has type tests");
    succeeded(project.offload(&format!("{IMPORT} -o post.bc --keep-index")));
    assert!(project.llvm("llvm-dis post.bc -o -").contains("@llvm.type.test"));
}

#[test]
fn plan_lists_what_comes_from_where() {
    let Some(project) = Project::new("") else {
        return;
    };
    let plan = |arguments| succeeded(project.offload(&format!("plan {arguments}"))).0;
    assert_eq!(plan("main.o --index main.o.thinlto.bc --names"), "lib.o\n  function  answer\n");
    assert_eq!(plan("lib.o --index lib.o.thinlto.bc"), "lib.o imports nothing\n");
    // LLVM prints the GUID too.
    let summary = project.llvm("llvm-dis lib.o -o -");
    let guid = summary.split("; guid = ").nth(1).unwrap().lines().next().unwrap();
    std::fs::remove_file(project.path("lib.o")).unwrap();
    let json: serde_json::Value =
        serde_json::from_str(&plan("main.o --index main.o.thinlto.bc --json")).unwrap();
    let symbol = serde_json::json!({ "kind": "function", "guid": guid, "name": null });
    assert_eq!(
        json,
        serde_json::json!({ "module": "main.o", "sources": [{ "name": "lib.o", "symbols": [symbol] }] })
    );
}

#[test]
fn link_needed_takes_definitions_from_an_archive() {
    let Some(project) = Project::new("") else {
        return;
    };
    project.llvm("llvm-ar rc lib.a lib.o");
    succeeded(project.offload("link-needed main.o lib.a -o linked.bc"));
    project.llvm("clang linked.bc -o program");
    succeeded(project.run(&project.path("program"), ""));
}

//! Launchers, job slots and work folders.

use std::fs;
use std::process::Command;

use super::{BOTH, CACHE};
use crate::project::{Project, succeeded};

#[test]
fn a_launcher_needs_only_the_work_folder() {
    let Some(project) = Project::greeter() else { return };
    project.script("launch", r#"echo "$1" >>log; shift; echo "job 17" >&2; cd / && exec "$@""#);
    let options =
        format!("{CACHE},--jobs=3,--work-dir=shared/work,--launcher=./launch 'two words'");
    let linked = project.link(&options, BOTH);
    assert_eq!(project.read("log"), b"two words\ntwo words\n");
    assert_eq!(linked.stderr, "job 17\njob 17\n");
    assert!(linked.stats["bytes_shipped"].as_u64().unwrap() > 1000);
    assert_eq!(fs::read_dir(project.path("shared/work")).unwrap().count(), 0);
    assert_eq!(project.output(), "hello\n");

    let linked = project.link(&options, BOTH);
    assert_eq!((linked.counts(), &*linked.stderr), ((0, 2), ""));
    assert_eq!(linked.stats["bytes_shipped"], 0);
    assert_eq!(project.link(CACHE, BOTH).counts(), (2, 0));
}

#[test]
fn a_worker_that_compiles_otherwise_leaves_no_hits() {
    let Some(project) = Project::greeter() else { return };
    project.script("launch", ". ./worker");
    let options = format!("{CACHE},--launcher=./launch");
    for (worker, cause) in [
        (r#"exec "$@" -O0"#, "changed the compile"),
        (r#""$@" 2>&1 | sed 's/version 22/version 23/'"#, "another compiler"),
        (r#"exec "$@" 2>/dev/null"#, "does not pass on"),
    ] {
        project.write("worker", worker.as_bytes());
        let stderr = project.link(&options, BOTH).stderr;
        assert!(stderr.contains(cause) && stderr.lines().count() == 1, "{stderr}");
        assert_eq!(project.cache_entries().len(), 0);
    }
    project.write("worker", br#""$@" 2>&1 | sed 's/^/0: /'"#);
    assert_eq!(project.link(&options, BOTH).stderr, "");
    assert_eq!(project.cache_entries().len(), 2);
}

#[test]
fn the_next_link_removes_the_folder_of_a_killed_one() {
    let Some(project) = Project::greeter() else { return };
    let folders = || project.files(|name| name.starts_with("thinlto-"));
    project.script("launch", "kill -KILL $PPID");
    assert!(
        !project.link_command("-j1,--launcher=./launch", BOTH).output().unwrap().status.success()
    );
    assert_eq!(folders().len(), 1);

    // A link that runs inside another leaves that one's folder alone, and the user's too.
    fs::create_dir(project.path("thinlto-mine")).unwrap();
    project.script(
        "launch",
        &format!("{} -o inner && exec \"$@\"", shell_line(&project.link_command("-j1", BOTH))),
    );
    succeeded(project.link_command("-j1,--launcher=./launch", BOTH).output().unwrap());
    assert_eq!(folders(), ["thinlto-mine"]);
}

pub fn shell_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| format!("'{}'", word.display())).collect::<Vec<_>>().join(" ")
}

#[test]
fn no_more_jobs_run_than_lld_or_make_allows() {
    let Some(project) = Project::greeter() else { return };
    for name in ["a", "b"] {
        project.compile(&format!("{name}.c"), &format!("int {name};"), "");
    }
    // Each compile waits a while for the others, and notes how many there are.
    let count = "case $* in *-###*) ;; *) mkdir -p now/$$; sleep 1; ls now | wc -l >>counts; rmdir now/$$; esac";
    project
        .script("cc", &format!(r#"{count}; exec {} "$@""#, project.llvm.join("clang").display()));
    let arguments = format!("{BOTH} a.o b.o -Wl,--thinlto-remote-compiler=./cc");
    let most = || {
        let counts = project.read("counts");
        fs::remove_file(project.path("counts")).unwrap();
        counts.into_iter().max().unwrap() - b'0'
    };
    project.link("--stable-names", &format!("{arguments} -Wl,--thinlto-jobs=3"));
    assert_eq!(most(), 3);

    let link = shell_line(&project.link_command("-j4", &arguments));
    project.write("Makefile", format!("all:\n\t+{link}\n").as_bytes());
    let (_, stderr) = succeeded(project.run("make".as_ref(), "-j2"));
    assert_eq!((most(), &*stderr), (2, ""));

    let mut link = project.link_command("--stable-names", BOTH);
    let (_, stderr) =
        succeeded(link.env("MAKEFLAGS", "-j2 --jobserver-auth=fifo:gone").output().unwrap());
    assert!(stderr.contains("cannot use make's jobserver"), "{stderr}");
}

//! Damaged and hostile files.

use std::os::unix::fs::symlink;

use offload_kit::format::{
    ArchiveBuilder, ImageKind, NewEntry, OffloadBinary, OffloadKind, Target, Version,
};

use crate::sandbox::{A, GFX90A, OFFLOAD, SM_80, Sandbox};

/// LLVM's tools crash on each of these, or accept it.
#[test]
fn a_field_that_points_past_the_end() {
    let s = Sandbox::new();
    s.run(&format!("offload pack -o good.bin {SM_80}"));
    s.write("old", "precious");
    let good = s.read("good.bin");
    for (offset, cause) in [(48, "string records"), (64, "image"), (72, "key")] {
        let mut bad = good.clone();
        bad[offset..offset + 8].copy_from_slice(&0x7fff_ffffu64.to_le_bytes());
        s.write("bad.bin", [good.clone(), bad].concat());
        let cause = format!("bad.bin: byte {}: {cause} out of bounds", good.len() + offset);
        for line in [
            "offload inspect good.bin bad.bin",
            "offload inspect --json bad.bin",
            "offload extract bad.bin --image=file=old",
            "offload extract bad.bin --image=file=-",
            "offload extract bad.bin --archive --image=file=old",
            "offload extract bad.bin --out-dir new/folder",
            "offload extract bad.bin --out-dir .",
            "ours/llvm-offload-binary bad.bin --image=file=old",
        ] {
            s.fail(line, &cause);
            assert_eq!(s.read("old"), b"precious");
        }
    }
}

#[test]
fn a_write_that_fails_or_is_killed_leaves_the_old_output() {
    let s = Sandbox::new();
    s.write("b.o", vec![1; 100_000]);
    s.write("old", "precious");
    let before = s.names(".");
    for (trap, code) in [("trap '' XFSZ", Some(1)), ("ulimit -c 0", None)] {
        let script = format!("{trap}; ulimit -f 8; exec \"$0\" pack -o old {SM_80} {GFX90A}");
        let output = s.command("/bin/sh -c").args([&script, OFFLOAD]).output().unwrap();
        assert_eq!((output.status.code(), s.read("old")), (code, b"precious".to_vec()));
        // Where a file cannot be made without a name, a kill leaves its temporary name behind.
        assert!(code.is_none() || s.names(".") == before);
    }
}

fn hostile() -> Sandbox {
    let s = Sandbox::new();
    let long = "é".repeat(70_000);
    let targets =
        [("/../../up", "../.."), ("\x1b[2J\x07\n", "\u{9b}31m\u{202e}\x7f"), (&long, &long)];
    let entries = targets.map(|(triple, arch)| {
        let entry =
            NewEntry::new(ImageKind::OBJECT, OffloadKind::HIP).target(Target::new(triple, arch));
        (entry.string(b"\x1b\x9b", "\x1b]0;title\x07"), A)
    });
    let mut archive = ArchiveBuilder::new();
    archive.add("\x1b[1m\u{202e}.o", OffloadBinary::build(Version::V2, entries).unwrap()).unwrap();
    archive.write_to(std::fs::File::create(s.path("k.a")).unwrap()).unwrap();
    s
}

#[test]
fn names_send_no_control_codes() {
    let s = hostile();
    let damaged = s.read("k.a").split_last_chunk::<8>().unwrap().0.to_vec();
    s.write("cut.a", damaged);
    let mut inner = s.read("k.a");
    let magic = inner.windows(4).position(OffloadBinary::has_magic).unwrap();
    inner[magic + 4] = 9;
    s.write("inner.a", inner);
    for text in [
        s.stdout("offload inspect k.a"),
        s.stdout("offload inspect --json k.a"),
        s.stdout("offload extract k.a --out-dir out"),
        s.fail("offload extract k.a --image=file=x,arch=none", "no image matches"),
        s.fail("offload inspect cut.a", "archive member out of bounds"),
        s.fail("offload inspect inner.a", "version 9"),
    ] {
        assert!(
            !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{text:?}"
        );
    }
    assert_eq!(s.column("k.a", "arch")[1], "\u{9b}31m\u{202e}\x7f");
}

#[test]
fn names_stay_in_the_output_folder() {
    let s = hostile();
    let first = s.stdout("offload extract k.a --out-dir x/y/z").lines().next().unwrap().to_owned();
    assert_eq!(
        (s.names("x"), s.names("x/y"), s.names("x/y/z").len()),
        (vec!["y".into()], vec!["z".into()], 3)
    );

    // Nor does a link that waits there lead out.
    s.write("outside", "precious");
    std::fs::remove_file(s.path(&first)).unwrap();
    symlink(s.path("outside"), s.path(&first)).unwrap();
    s.run("offload extract k.a --out-dir x/y/z");
    assert_eq!((s.read("outside"), s.read(&first)), (b"precious".to_vec(), A.to_vec()));
}

//! The cache, through its API and through the files that it leaves.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use lto_import::cache::{Cache, Key};

/// A value that makes an entry of 1,000 bytes.
fn value(number: u8) -> Vec<u8> {
    vec![number; 968]
}

fn key(number: u8) -> Key {
    Key::builder("test").field([number]).finish()
}

fn entry(folder: &Path, number: u8) -> PathBuf {
    folder.join(format!("entries-v1/{}.entry", key(number)))
}

fn bytes_of_entries(folder: &Path) -> u64 {
    (0..=255).filter_map(|number| fs::metadata(entry(folder, number)).ok()).map(|it| it.len()).sum()
}

#[test]
fn keys_depend_on_the_domain_and_on_where_fields_end() {
    let key = |domain, fields: &[&str]| {
        fields.iter().fold(Key::builder(domain), |key, field| key.field(field)).finish()
    };
    assert_eq!(key("d", &["ab", "c"]), key("d", &["ab", "c"]));
    for other in [key("e", &["ab", "c"]), key("d", &["a", "bc"]), key("d", &["ab", "c", ""])] {
        assert_ne!(key("d", &["ab", "c"]), other);
    }
}

#[test]
fn only_a_put_makes_the_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().join("a/b");
    let cache = Cache::new(&folder);
    assert_eq!(cache.get(&key(0)), None);
    assert!(!folder.exists());
    for value in [&b"first"[..], b"", b"third"] {
        cache.put(&key(0), value).unwrap();
        assert_eq!(Cache::new(&folder).get(&key(0)).unwrap(), value);
    }
}

#[test]
fn a_damaged_entry_is_a_miss_until_it_is_put_again() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(&folder);
    cache.put(&key(0), b"value").unwrap();
    cache.put(&key(1), b"other").unwrap();
    let path = entry(folder.path(), 0);
    let whole = fs::read(&path).unwrap();
    let mut damaged =
        vec![fs::read(entry(folder.path(), 1)).unwrap(), [&whole, &b"x"[..]].concat()];
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        damaged.extend([flipped, whole[..at].to_vec()]);
    }
    for bytes in damaged {
        fs::write(&path, bytes).unwrap();
        assert_eq!(cache.get(&key(0)), None);
    }
    cache.put(&key(0), b"value").unwrap();
    assert_eq!(cache.get(&key(0)).unwrap(), b"value");
}

#[test]
fn the_least_recently_used_entries_go_first() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(&folder).size_limit(4_500);
    for number in 0..4 {
        cache.put(&key(number), &value(number)).unwrap();
    }
    cache.get(&key(0)).unwrap();
    cache.put(&key(4), &value(4)).unwrap();
    cache.put(&key(5), &[0; 5_000]).unwrap();
    let kept: Vec<u8> = (0..6).filter(|&number| cache.get(&key(number)).is_some()).collect();
    assert_eq!(kept, [0, 2, 3, 4]);
}

#[test]
fn the_limit_holds_when_the_count_is_lost_or_the_limit_shrinks() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..30 {
        let limit = if number < 20 { 8_000 } else { 3_000 };
        Cache::new(&folder).size_limit(limit).put(&key(number), &value(number)).unwrap();
        assert!((1..=limit).contains(&bytes_of_entries(folder.path())));
        if number % 3 == 0 {
            fs::write(folder.path().join("entries-v1/size"), [0; 16]).unwrap();
        }
    }
}

#[test]
fn only_its_own_files_are_removed() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(&folder).size_limit(2_000);
    cache.put(&key(0), &value(0)).unwrap();
    let create = |name: String, age| {
        let path = folder.path().join(name);
        let time = SystemTime::now() - Duration::from_secs(age);
        File::create(&path).unwrap().set_modified(time).unwrap();
        path
    };
    let kept = [
        create(format!("{}.entry", key(9)), 9_000),
        create("entries-v1/notes.entry".into(), 9_000),
        create(format!("entries-v1/{}.txt", key(9)), 9_000),
        create(format!("entries-v1/{}.1-1.partial", key(9)), 10),
    ];
    let abandoned = create(format!("entries-v1/{}.1-2.partial", key(9)), 9_000);
    for number in 1..5 {
        cache.put(&key(number), &value(number)).unwrap();
    }
    assert!(kept.iter().all(|path| path.exists()));
    assert!(!abandoned.exists() && !entry(folder.path(), 0).exists());
}

/// Each has its own handle on the lock, as a process would.
#[test]
fn users_share_a_full_cache() {
    let folder = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for step in [1, 3, 7, 11] {
            let cache = Cache::new(&folder).size_limit(10_000);
            scope.spawn(move || {
                for number in (0..200_u32).map(|turn| (turn * step % 20) as u8) {
                    match cache.get(&key(number)) {
                        Some(found) => assert_eq!(found, value(number)),
                        None => cache.put(&key(number), &value(number)).unwrap(),
                    }
                }
            });
        }
    });
    assert!((1..=10_000).contains(&bytes_of_entries(folder.path())));
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cache = Cache::new(file.path());
    let message = cache.put(&key(0), b"value").unwrap_err().to_string();
    assert!(message.starts_with(file.path().to_str().unwrap()), "{message}");
    assert_eq!(cache.get(&key(0)), None);
}

use offload_format::ErrorKind::{Limit, Malformed, OutOfBounds, UnknownFormat, Unsupported};
use offload_format::bundle::{Bundle, CompressedBundle, Compression};
use offload_format::limits::MAX_DECOMPRESSED_BYTES;

use crate::bundle::IMAGES;
use crate::{assert_refused, fixture, list, patched};

/// The same data under the header of each version.
pub fn each_version(bundle: &[u8], method: Compression) -> [Vec<u8>; 3] {
    let v2 = CompressedBundle::build(bundle, method).unwrap();
    let v1 = [b"CCOB\x01\0", &v2[6..8], &v2[12..]].concat();
    let total = (v2.len() as u64 + 8).to_le_bytes();
    let v3 = [b"CCOB\x03\0", &v2[6..8], &total, &v2[12..16], &[0; 4], &v2[16..]].concat();
    [v1, v2, v3]
}

#[test]
fn reads_llvms_bundles() {
    for version in [2, 3] {
        let bytes = fixture(&format!("zstd-v{version}.hipfb"));
        let compressed = CompressedBundle::parse(&bytes).unwrap();
        assert_eq!((compressed.version(), compressed.compression()), (version, Compression::Zstd));
        assert_eq!(compressed.decompress().unwrap(), fixture("plain.hipfb"));
    }
}

#[test]
fn every_version_and_method_can_follow_another() {
    let plain = fixture("plain.hipfb");
    let mut all =
        [Compression::Zlib, Compression::Zstd].map(|method| each_version(&plain, method)).concat();
    all.push(plain);
    for padding in [&[][..], &[0; 7]] {
        assert_eq!(list(&all.join(padding)).unwrap(), IMAGES.repeat(7));
    }
}

#[test]
fn an_error_names_the_faulty_field() {
    for method in [Compression::Zlib, Compression::Zstd] {
        let [v1, _, v3] = each_version(&fixture("plain.hipfb"), method);
        let with = |offset, value: u64| patched(&v3, offset, value.to_le_bytes());
        assert_refused(&patched(&v3, 4, [4]), Unsupported, 4, "version 4");
        assert_refused(&patched(&v3, 6, [2]), Unsupported, 6, "method 2");
        assert_refused(&with(8, 0), Malformed, 8, "no room");
        assert_refused(&with(8, u64::MAX), OutOfBounds, 8, "compressed bundle");
        assert_refused(&with(16, MAX_DECOMPRESSED_BYTES + 1), Limit, 16, "decompressed size");
        assert_refused(&with(16, 100 << 20), Malformed, 16, "stated");
        assert_refused(&with(24, 0), Malformed, 24, "hash");
        assert_refused(&with(32, 0), Malformed, 32, "bad compressed data");
        assert_refused(&v1[..v1.len() - 5], Malformed, 20, "bad compressed data");
        assert_eq!(list(&with(16, 10)).unwrap_err().kind(), Malformed);
    }
}

#[test]
fn a_bomb_is_refused_by_its_first_bytes() {
    // A zstd frame of 8 GiB of zeros, in run-length blocks of 128 KiB.
    let blocks = [0x02, 0x00, 0x10, 0x00].repeat(65_535);
    let frame = [b"\x28\xb5\x2f\xfd\x00\x58", &blocks[..], &[0x03, 0x00, 0x10, 0x00]].concat();
    let total = (32 + frame.len() as u64).to_le_bytes();
    let bomb =
        [&b"CCOB\x03\0\x01\0"[..], &total, &(8u64 << 30).to_le_bytes(), &[0; 8], &frame].concat();
    assert_refused(&bomb, UnknownFormat, 32, "not a binary bundle");
}

#[test]
fn a_large_bundle_passes_the_early_check() {
    let bundle = Bundle::build([("hip-a-b-c--d", &vec![0; 17 << 20][..])], 1).unwrap();
    let bytes = CompressedBundle::build(&bundle, Compression::Zstd).unwrap();
    assert!(CompressedBundle::parse(&bytes).unwrap().decompress().unwrap() == bundle);
}

#[test]
fn an_error_inside_says_where_the_bundle_is() {
    let plain = fixture("plain.hipfb");
    let nested = [&plain[..], &fixture("zstd-v3.hipfb")].concat();
    let file = [vec![0; 8], CompressedBundle::build(&nested, Compression::Zlib).unwrap()].concat();
    assert_refused(
        &file,
        UnknownFormat,
        plain.len() as u64,
        "f, in the bundle decompressed from byte 8",
    );
}

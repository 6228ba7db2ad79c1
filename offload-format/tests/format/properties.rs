use offload_format::bundle::Bundle;
use offload_format::{Entry, EntryFlags, ImageKind, NewEntry, OffloadBinary, OffloadKind, Version};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::{fixture, list};

#[derive(Clone, Debug, PartialEq)]
struct Model {
    kinds: (u16, u16),
    flags: u32,
    strings: Vec<(Vec<u8>, Vec<u8>)>,
    image: Vec<u8>,
}

impl Model {
    fn of(entry: Entry<'_>) -> Self {
        Self {
            kinds: (entry.image_kind().0, entry.offload_kind().0),
            flags: entry.flags().bits(),
            strings: entry.strings().map(|(key, value)| (key.to_vec(), value.to_vec())).collect(),
            image: entry.image().to_vec(),
        }
    }

    fn to_new(&self) -> NewEntry {
        let entry = NewEntry::new(ImageKind(self.kinds.0), OffloadKind(self.kinds.1));
        let entry = entry.flags(EntryFlags::from_bits_retain(self.flags));
        self.strings.iter().fold(entry, |entry, (key, value)| entry.string(key, value))
    }
}

/// Few letters, so that strings often end alike.
fn binary(version: Version) -> impl Strategy<Value = (Version, Vec<Model>)> {
    let (letters, flags, most) = match version {
        Version::V1 => (&b"ab\xff"[..], !1, 1),
        _ => (&b"ab\xff\0"[..], !0, 5),
    };
    let strings = btree_map(vec(select(&b"ab"[..]), 0..4), vec(select(letters), 0..5), 0..6);
    let model = (any::<(u16, u16)>(), any::<u32>(), strings, vec(any::<u8>(), 0..40)).prop_map(
        move |parts| Model {
            kinds: parts.0,
            flags: parts.1 & flags,
            strings: parts.2.into_iter().collect(),
            image: parts.3,
        },
    );
    (Just(version), vec(model, 1..=most))
}

fn samples() -> Vec<Vec<u8>> {
    #[allow(unused_mut, reason = "features add to it")]
    let mut samples = ["hip-llvm22.bin", "three-entries.bin", "metadata-entry.bin", "plain.hipfb"]
        .map(fixture)
        .to_vec();
    #[cfg(feature = "compression")]
    {
        use offload_format::bundle::Compression::{Zlib, Zstd};
        samples.extend(
            [Zlib, Zstd]
                .map(|method| crate::compressed::each_version(&samples[3], method))
                .concat(),
        );
    }
    #[cfg(feature = "object")]
    {
        samples.extend(["elf.o", "coff.obj", "macho.o"].map(fixture));
        samples.push(crate::files::archive(&[("a.o", &fixture("elf.o"))]));
    }
    samples
}

#[test]
fn truncation_never_gives_a_wrong_image() {
    for sample in samples() {
        let whole = list(&sample).unwrap();
        for length in 0..sample.len() {
            match list(&sample[..length]) {
                // Cut between members, an archive is whole. Symbols that follow the sections go unread.
                Ok(found) => {
                    assert!(found == whole || (found.is_empty() && sample.starts_with(b"!<arch>")))
                }
                Err(error) => {
                    assert!(error.offset().is_some_and(|offset| offset <= length as u64), "{error}")
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn binaries_survive_a_round_trip(
        binaries in vec((prop_oneof![binary(Version::V1), binary(Version::V2)], 0..10usize), 1..4),
    ) {
        let mut file = Vec::new();
        for ((version, models), padding) in &binaries {
            let bytes = OffloadBinary::build(*version, models.iter().map(|model| (model.to_new(), &model.image[..])))?;
            prop_assert_eq!(bytes.len() % 8, 0);
            file.extend(vec![0; *padding]);
            file.extend(bytes);
        }
        let parsed = OffloadBinary::parse_all(&file).collect::<Result<Vec<_>, _>>()?;
        prop_assert_eq!(parsed.len(), binaries.len());
        for (binary, ((version, models), _)) in parsed.iter().zip(&binaries) {
            prop_assert_eq!(binary.version(), *version);
            prop_assert_eq!(&binary.entries().map(Model::of).collect::<Vec<_>>(), models);
            for (entry, model) in binary.entries().zip(models) {
                prop_assert_eq!(&Model::of(entry.to_owned_entry().entry()), model);
            }
        }
    }

    #[cfg(feature = "std")]
    #[test]
    fn streaming_gives_the_same_bytes((version, models) in prop_oneof![binary(Version::V1), binary(Version::V2)]) {
        let entries: Vec<_> = models.iter().map(|model| (model.to_new(), model.image.len() as u64)).collect();
        let mut writer = offload_format::Writer::new(Vec::new(), version, &entries)?;
        models.iter().try_for_each(|model| writer.write_image(&model.image[..]))?;
        let built = OffloadBinary::build(version, models.iter().map(|model| (model.to_new(), &model.image[..])))?;
        prop_assert_eq!(writer.finish()?, built);
    }

    #[test]
    fn bundles_survive_a_round_trip(entries in vec(("[a-c:+-]{0,20}", vec(any::<u8>(), 0..40)), 0..5), alignment in 0..70u16) {
        let pairs = entries.iter().map(|(id, image)| (&id[..], &image[..]));
        let bytes = Bundle::build(pairs.clone(), alignment)?;
        prop_assert!(Bundle::parse(&bytes)?.entries().map(|entry| (entry.id(), entry.image())).eq(pairs));
    }

    #[test]
    fn corruption_never_panics(edits in vec((any::<Index>(), prop_oneof![Just(0u8), Just(255), any::<u8>()]), 1..6)) {
        for mut sample in samples() {
            for (place, byte) in &edits {
                *place.get_mut(&mut sample) = *byte;
            }
            if let Err(error) = list(&sample) {
                prop_assert!(error.offset().is_some(), "{}", error);
            }
        }
    }
}

//! The index that goes to a compile after the import.

use super::read::{FLAGS, SUMMARY_VERSION, VERSION};
use crate::bitstream::{Abbreviation, Block, BlockInfo, Entry, Record, Scalar, Tail, Writer};
use crate::error::Result;
use crate::format::codes::{MAGIC, SOLE_RECORD, block, module};
use crate::read::container;

/// An index that decides nothing. It only makes clang run the ThinLTO back end's passes.
pub fn empty() -> Vec<u8> {
    let mut out = Writer::new();
    out.fixed(u32::from_le_bytes(MAGIC).into(), 32);
    out.enter(block::MODULE, 3);
    out.record(module::VERSION, &[module::CURRENT_VERSION]);
    out.enter(block::THIN_SUMMARY, 3);
    out.record(VERSION, &[SUMMARY_VERSION]);
    out.record(FLAGS, &[0]);
    out.leave();
    out.leave();
    out.enter(block::STRING_TABLE, 3);
    let code = Scalar::Literal(SOLE_RECORD.into());
    let blob = out.define(Abbreviation { code, scalars: Vec::new(), tail: Tail::Blob });
    out.abbreviated::<u8>(&blob, SOLE_RECORD, &[], &[]);
    out.leave();
    out.finish()
}

/// All that an index says but the paths and hashes of modules, which only the import reads.
pub fn decisions(file: &[u8]) -> Result<Vec<u8>> {
    let (mut out, mut record, info) = (Vec::new(), Record::default(), BlockInfo::default());
    for extent in container::modules(file)? {
        let mut outer = Block::enter(file, &extent.block, &info);
        while let Some(entry) = outer.next(&mut record)? {
            let Entry::Block(inner) = entry else { continue };
            if inner.id != block::THIN_SUMMARY {
                continue;
            }
            let mut summaries = Block::enter(file, &inner, &info);
            while summaries.next_record(&mut record)? {
                let head = [record.code.into(), record.operands.len() as u64];
                out.extend(head.iter().chain(&record.operands).flat_map(|word| word.to_le_bytes()));
            }
        }
        out.extend_from_slice(&file[extent.strings]);
    }
    Ok(out)
}

//! Checks unwind tables. The unwinder reads every registered table on any throw in the process,
//! and trusts what it reads.

#![forbid(unsafe_code)]

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EndianSlice, LittleEndian,
    UnwindSection,
};

/// The length of the records in one `.eh_frame` section, without any terminator.
pub fn length(section: &[u8]) -> Result<usize, String> {
    let mut offset = 0;
    while offset < section.len() {
        let rest = &section[offset..];
        match rest.first_chunk().map(|&word| u32::from_le_bytes(word) as usize) {
            Some(0) => break,
            Some(length) if length >= 4 && length <= rest.len() - 4 => offset += 4 + length,
            _ => return Err(format!("the record at {offset:#x} has a wrong length")),
        }
    }
    Ok(offset)
}

/// Checks a relocated table that will be at `address`, and must describe only `code`. An error
/// comes with the offset of the last record that was reached.
pub fn check(table: &[u8], address: usize, code: &Range<usize>) -> Result<(), (usize, String)> {
    if length(table) != Ok(table.len() - 4) {
        return Err((0, "a relocation changes the length of a record".into()));
    }
    let mut section = EhFrame::new(table, LittleEndian);
    section.set_address_size(8);
    let bases = BaseAddresses::default().set_eh_frame(address as u64);
    let mut entries = section.entries(&bases);
    let mut cies: Vec<CommonInformationEntry<EndianSlice<'_, LittleEndian>>> = Vec::new();
    let mut offset = 0;
    while let Some(entry) = entries.next().map_err(|cause| (offset, cause.to_string()))? {
        let partial = match entry {
            CieOrFde::Cie(cie) => {
                offset = cie.offset();
                if !cie.fde_address_encoding().is_none_or(is_searchable) {
                    return Err((offset, "the unwinder cannot read this address encoding".into()));
                }
                cies.push(cie);
                continue;
            }
            CieOrFde::Fde(partial) => partial,
        };
        offset = partial.offset();
        let fde = partial.parse(|_, _, wanted| {
            let found = cies.binary_search_by_key(&wanted.0, |cie| cie.offset());
            found
                .map(|index| cies[index].clone())
                .map_err(|_| gimli::Error::NotCieId(wanted.0 as u64))
        });
        let fde = fde.map_err(|cause| (offset, cause.to_string()))?;
        let start = fde.initial_address() as usize;
        // The unwinder skips the zero that is left for a discarded function.
        let is_skipped =
            match fde.cie().fde_address_encoding().map(|encoding| encoding.application()) {
                Some(gimli::DW_EH_PE_pcrel) => start == address + offset + 8,
                _ => start == 0,
            };
        let is_inside = code.start <= start && start.saturating_add(fde.len() as usize) <= code.end;
        if !is_skipped && !is_inside {
            return Err((offset, "a record describes code outside the module".into()));
        }
    }
    Ok(())
}

fn is_searchable(encoding: gimli::DwEhPe) -> bool {
    use gimli::{
        DW_EH_PE_absptr, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_sdata8, DW_EH_PE_udata4,
        DW_EH_PE_udata8,
    };
    let formats =
        [DW_EH_PE_absptr, DW_EH_PE_udata4, DW_EH_PE_sdata4, DW_EH_PE_udata8, DW_EH_PE_sdata8];
    !encoding.is_indirect()
        && formats.contains(&encoding.format())
        && [DW_EH_PE_absptr, DW_EH_PE_pcrel].contains(&encoding.application())
}

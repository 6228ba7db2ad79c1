//! NVIDIA's fat binary: a header, then members that each have a header and their code.
//!
//! NVIDIA does not publish the layout. The tests hold these offsets to what `fatbinary` writes.

use offload_format::ImageKind;
use offload_plugin_api::Result;

use super::{Code, Cubin, Flavor, Ptx, damaged};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_BYTES: usize = 16;
const MEMBER_HEADER_BYTES: usize = 48;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
/// With zlib, LZ4 at either of two levels, or zstd.
const FLAGS_COMPRESSED: u64 = 0xF000;
const FLAG_EXACT: u64 = 1 << 20;
const FLAG_FAMILY: u64 = 1 << 21;

#[derive(Clone, Copy)]
pub struct Fatbin<'a> {
    /// Up to the end of the last member.
    bytes: &'a [u8],
    first_member: usize,
}

pub struct Member<'a> {
    pub(super) flavor: Flavor,
    /// `None` if it is compressed.
    payload: Option<&'a [u8]>,
}

/// The little-endian number at `offset`, in a header whose length has been checked.
fn field(header: &[u8], offset: usize, bytes: usize) -> u64 {
    header[offset..][..bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl<'a> Fatbin<'a> {
    pub fn identify(bytes: &'a [u8]) -> Result<Self> {
        let cut_short = || damaged(format!("the fat binary is cut short at byte {}", bytes.len()));
        let header = bytes.get(..HEADER_BYTES).ok_or_else(cut_short)?;
        let (version, first_member) = (field(header, 4, 2), field(header, 6, 2) as usize);
        if version != 1 || first_member < HEADER_BYTES {
            return Err(damaged(format!(
                "the fat binary has version {version} and a header of {first_member} bytes"
            )));
        }
        let end = first_member.saturating_add(field(header, 8, 8) as usize);
        Ok(Self { bytes: bytes.get(..end).ok_or_else(cut_short)?, first_member })
    }

    /// Its cubins and its PTX. An error is the last item.
    pub fn members(self) -> impl Iterator<Item = Result<Member<'a>>> {
        let mut offset = self.first_member;
        std::iter::from_fn(move || {
            while offset < self.bytes.len() {
                let start = offset;
                let Some((header, payload)) = split_member(&self.bytes[start..]) else {
                    offset = usize::MAX;
                    return Some(Err(damaged(format!("the member at byte {start} is damaged"))));
                };
                offset += header.len() + payload.len();
                if let Some(member) = Member::new(header, payload) {
                    return Some(Ok(member));
                }
            }
            None
        })
    }

    pub fn checked_bytes(self) -> Result<&'a [u8]> {
        for member in self.members() {
            if let Some(Code::Cubin(cubin)) = member?.code()? {
                cubin.checked_bytes()?;
            }
        }
        Ok(self.bytes)
    }
}

fn split_member(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let fixed = bytes.get(..MEMBER_HEADER_BYTES)?;
    let (header, rest) = bytes.split_at_checked(field(fixed, 4, 4) as usize)?;
    let payload = rest.get(..field(fixed, 8, 8) as usize)?;
    let compressed_bytes = field(fixed, 16, 4) as usize;
    (header.len() >= fixed.len() && compressed_bytes <= payload.len()).then_some((header, payload))
}

impl<'a> Member<'a> {
    /// `None` for what the driver cannot load, such as code for link-time optimization.
    fn new(header: &[u8], payload: &'a [u8]) -> Option<Self> {
        let kind = match field(header, 0, 2) {
            KIND_PTX => ImageKind::PTX,
            KIND_CUBIN => ImageKind::CUBIN,
            _ => return None,
        };
        let flags = field(header, 40, 8);
        let suffix = match flags {
            _ if flags & FLAG_EXACT != 0 => "a",
            _ if flags & FLAG_FAMILY != 0 => "f",
            _ => "",
        };
        Some(Self {
            flavor: Flavor { kind, arch: format!("sm_{}{suffix}", field(header, 28, 4)) },
            payload: (flags & FLAGS_COMPRESSED == 0).then_some(payload),
        })
    }

    /// `None` if it is compressed.
    pub fn code(&self) -> Result<Option<Code<'a>>> {
        let identify = |payload| match self.flavor.kind {
            ImageKind::PTX => Ptx::identify(payload).map(Code::Ptx),
            _ => Cubin::identify(payload).map(Code::Cubin),
        };
        self.payload.map(identify).transpose()
    }
}

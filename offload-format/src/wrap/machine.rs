//! The two functions of a wrapper, for each processor.
//!
//! The first calls `__tgt_register_lib(&descriptor)` and then `atexit(second)`. The second calls
//! `__tgt_unregister_lib(&descriptor)`.

use object::Architecture;
use object::elf::{self, RelocationType};

/// The processor of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// Little-endian aarch64.
    Aarch64,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Descriptor,
    Second,
    Register,
    Unregister,
    AtExit,
}

/// An instruction, and the relocation of its last four bytes.
type Instruction = (&'static [u8], Option<(RelocationType, Operand)>);

impl Machine {
    pub(super) fn architecture(self) -> (Architecture, RelocationType) {
        match self {
            Self::X86_64 => (Architecture::X86_64, elf::R_X86_64_64),
            Self::Aarch64 => (Architecture::Aarch64, elf::R_AARCH64_ABS64),
        }
    }

    /// The functions, and the addend of their relocations.
    pub(super) fn functions(self) -> ([&'static [Instruction]; 2], i64) {
        match self {
            Self::X86_64 => (x86_64::FUNCTIONS, -4),
            Self::Aarch64 => (aarch64::FUNCTIONS, 0),
        }
    }
}

mod x86_64 {
    use object::elf::{R_X86_64_PC32, R_X86_64_PLT32};

    use super::Instruction;
    use super::Operand::*;

    const ENDBR64: Instruction = (&[0xf3, 0x0f, 0x1e, 0xfa], None);
    const PUSH_RAX: Instruction = (&[0x50], None);
    const POP_RAX: Instruction = (&[0x58], None);
    const LEA_RDI: &[u8] = &[0x48, 0x8d, 0x3d, 0, 0, 0, 0];
    const CALL: &[u8] = &[0xe8, 0, 0, 0, 0];
    const JMP: &[u8] = &[0xe9, 0, 0, 0, 0];

    pub const FUNCTIONS: [&[Instruction]; 2] = [
        &[
            ENDBR64,
            PUSH_RAX,
            (LEA_RDI, Some((R_X86_64_PC32, Descriptor))),
            (CALL, Some((R_X86_64_PLT32, Register))),
            POP_RAX,
            (LEA_RDI, Some((R_X86_64_PC32, Second))),
            (JMP, Some((R_X86_64_PLT32, AtExit))),
        ],
        &[
            ENDBR64,
            (LEA_RDI, Some((R_X86_64_PC32, Descriptor))),
            (JMP, Some((R_X86_64_PLT32, Unregister))),
        ],
    ];
}

mod aarch64 {
    use object::elf::{
        R_AARCH64_ADD_ABS_LO12_NC as LOW, R_AARCH64_ADR_PREL_PG_HI21 as PAGE, R_AARCH64_CALL26,
        R_AARCH64_JUMP26,
    };

    use super::Instruction;
    use super::Operand::*;

    const BTI_C: Instruction = (&0xd503_245f_u32.to_le_bytes(), None);
    const PUSH_LINK: Instruction = (&0xa9bf_7bfd_u32.to_le_bytes(), None);
    const POP_LINK: Instruction = (&0xa8c1_7bfd_u32.to_le_bytes(), None);
    const ADRP_X0: &[u8] = &0x9000_0000_u32.to_le_bytes();
    const ADD_X0: &[u8] = &0x9100_0000_u32.to_le_bytes();
    const BL: &[u8] = &0x9400_0000_u32.to_le_bytes();
    const B: &[u8] = &0x1400_0000_u32.to_le_bytes();

    pub const FUNCTIONS: [&[Instruction]; 2] = [
        &[
            BTI_C,
            PUSH_LINK,
            (ADRP_X0, Some((PAGE, Descriptor))),
            (ADD_X0, Some((LOW, Descriptor))),
            (BL, Some((R_AARCH64_CALL26, Register))),
            POP_LINK,
            (ADRP_X0, Some((PAGE, Second))),
            (ADD_X0, Some((LOW, Second))),
            (B, Some((R_AARCH64_JUMP26, AtExit))),
        ],
        &[
            BTI_C,
            (ADRP_X0, Some((PAGE, Descriptor))),
            (ADD_X0, Some((LOW, Descriptor))),
            (B, Some((R_AARCH64_JUMP26, Unregister))),
        ],
    ];
}

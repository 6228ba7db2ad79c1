//! What an image is, and which language produced it.

use core::fmt;

/// The contents of an image. Codes that this crate does not know are kept as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ImageKind(pub u16);

const IMAGE_KINDS: [(ImageKind, &str, &str); 7] = [
    (ImageKind::NONE, "none", ""),
    (ImageKind::OBJECT, "object", "o"),
    (ImageKind::BITCODE, "bitcode", "bc"),
    (ImageKind::CUBIN, "cubin", "cubin"),
    (ImageKind::FATBINARY, "fatbinary", "fatbin"),
    (ImageKind::PTX, "ptx", "s"),
    (ImageKind::SPIRV, "spirv", "spv"),
];

impl ImageKind {
    /// Not stated.
    pub const NONE: Self = Self(0);
    /// An object file or a shared object.
    pub const OBJECT: Self = Self(1);
    /// LLVM bitcode.
    pub const BITCODE: Self = Self(2);
    /// NVIDIA machine code.
    pub const CUBIN: Self = Self(3);
    /// An NVIDIA fat binary.
    pub const FATBINARY: Self = Self(4);
    /// NVIDIA PTX text.
    pub const PTX: Self = Self(5);
    /// A SPIR-V module.
    pub const SPIRV: Self = Self(6);

    /// The kind that LLVM gives a file with this extension (no dot), or [`Self::NONE`].
    pub fn from_extension(extension: &str) -> Self {
        let known = IMAGE_KINDS.iter().find(|row| row.2 == extension);
        known.map_or(Self::NONE, |row| row.0)
    }

    /// The extension that LLVM gives an image of this kind. Empty if there is none.
    pub fn extension(self) -> &'static str {
        let known = IMAGE_KINDS.iter().find(|row| row.0 == self);
        known.map_or("", |row| row.2)
    }

    /// The kind that an image's first bytes show, or [`Self::NONE`]. PTX has no magic number.
    pub fn from_magic(image: &[u8]) -> Self {
        const EM_CUDA: [u8; 2] = 190u16.to_le_bytes();
        match image.first_chunk() {
            Some(b"BC\xc0\xde" | b"\xde\xc0\x17\x0b") => Self::BITCODE,
            Some(b"\x7fELF") if image.get(18..20) == Some(&EM_CUDA) => Self::CUBIN,
            Some(b"\x7fELF") => Self::OBJECT,
            Some(b"\x50\xed\x55\xba") => Self::FATBINARY,
            Some(b"\x03\x02\x23\x07" | b"\x07\x23\x02\x03") => Self::SPIRV,
            _ => Self::NONE,
        }
    }
}

/// Prints `none`, `object`, `bitcode`, `cubin`, `fatbinary`, `ptx`, `spirv`, or the code.
impl fmt::Display for ImageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match IMAGE_KINDS.iter().find(|row| row.0 == *self) {
            Some(row) => f.pad(row.1),
            None => self.0.fmt(f),
        }
    }
}

/// The language that produced an image. Codes that this crate does not know are kept as they are.
///
/// HIP has two codes, so compare kinds that come from a file through [`Self::canonical`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OffloadKind(pub u16);

const OFFLOAD_KINDS: [(OffloadKind, &str); 5] = [
    (OffloadKind::NONE, "none"),
    (OffloadKind::OPENMP, "openmp"),
    (OffloadKind::CUDA, "cuda"),
    (OffloadKind::HIP, "hip"),
    (OffloadKind::SYCL, "sycl"),
];

impl OffloadKind {
    /// Not stated.
    pub const NONE: Self = Self(0);
    /// OpenMP.
    pub const OPENMP: Self = Self(1);
    /// CUDA.
    pub const CUDA: Self = Self(2);
    /// HIP, as LLVM 19 writes it.
    pub const LEGACY_HIP: Self = Self(3);
    /// HIP, as LLVM 22 writes it.
    pub const HIP: Self = Self(4);
    /// SYCL.
    pub const SYCL: Self = Self(8);

    /// Turns [`Self::LEGACY_HIP`] into [`Self::HIP`], and leaves any other kind alone.
    pub fn canonical(self) -> Self {
        if self == Self::LEGACY_HIP { Self::HIP } else { self }
    }

    /// The kind that prints as `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        let known = OFFLOAD_KINDS.iter().find(|row| row.1 == name);
        known.map(|row| row.0).or_else(|| name.parse().ok().map(Self))
    }
}

/// Prints `none`, `openmp`, `cuda`, `hip`, `sycl`, or the code.
impl fmt::Display for OffloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match OFFLOAD_KINDS.iter().find(|row| row.0 == self.canonical()) {
            Some(row) => f.pad(row.1),
            None => self.0.fmt(f),
        }
    }
}

//! What an image is and where it can run, judged from its own bytes.

#![forbid(unsafe_code)]

mod cubin;
mod fatbin;
mod ptx;

use std::ffi::{CStr, CString};
use std::fmt;

use offload_format::{ImageKind, Target};
use offload_plugin_api::{Error, ErrorKind, Result};

use self::cubin::Cubin;
use self::fatbin::Fatbin;
use self::ptx::Ptx;

pub const TRIPLE: &str = "nvptx64-nvidia-cuda";

fn damaged(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidImage, message)
}

/// What one piece of code was built for.
struct Flavor {
    kind: ImageKind,
    arch: String,
}

impl Flavor {
    fn fit(&self, device: &str) -> Option<u32> {
        Target::new(TRIPLE, &self.arch).fit(self.kind, Target::new(TRIPLE, device))
    }
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == ImageKind::PTX { "PTX" } else { "cubin" };
        write!(f, "{} {kind}", self.arch)
    }
}

#[derive(Clone, Copy)]
pub enum Code<'a> {
    Cubin(Cubin<'a>),
    Ptx(Ptx<'a>),
    Fatbin(Fatbin<'a>),
}

impl<'a> Code<'a> {
    /// Reads only the first header, so that damage further on is reported by the load.
    pub fn identify(bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(&object::elf::ELFMAG) {
            Cubin::identify(bytes).map(Self::Cubin)
        } else if bytes.starts_with(&fatbin::MAGIC) {
            Fatbin::identify(bytes).map(Self::Fatbin)
        } else {
            Ptx::identify(bytes).map(Self::Ptx)
        }
    }

    fn flavors(self) -> Vec<Flavor> {
        match self {
            Self::Cubin(cubin) => vec![cubin.flavor()],
            Self::Ptx(ptx) => vec![ptx.flavor()],
            Self::Fatbin(fatbin) => {
                fatbin.members().flatten().map(|member| member.flavor).collect()
            }
        }
    }

    /// The score of its best piece on a device of this architecture.
    pub fn fit(self, device: &str) -> Option<u32> {
        self.flavors().iter().filter_map(|flavor| flavor.fit(device)).max()
    }

    /// The driver is told no length: it trusts an image's headers, reads them in place, and takes
    /// text to end at a NUL. So this is checked, aligned, and ends in zeros.
    pub fn copy_for_driver(self) -> Result<Vec<u64>> {
        let bytes = match self {
            Self::Cubin(cubin) => cubin.checked_bytes()?,
            Self::Ptx(ptx) => ptx.checked_bytes()?,
            Self::Fatbin(fatbin) => fatbin.checked_bytes()?,
        };
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        Ok(whole.iter().chain([&last]).map(|&word| u64::from_ne_bytes(word)).collect())
    }

    /// The variables whose names start with `prefix`, in the image's order.
    pub fn variables_named(self, prefix: &str, device: &str) -> Result<Vec<CString>> {
        let names = match self {
            Self::Cubin(cubin) => cubin.variables_named(prefix)?,
            Self::Ptx(ptx) => ptx.variables_named(prefix),
            Self::Fatbin(fatbin) => {
                let best =
                    fatbin.members().flatten().max_by_key(|member| member.flavor.fit(device));
                let code = best.and_then(|member| member.code().transpose()).ok_or_else(|| {
                    let message = "the image has constructors or destructors, whose names cannot be \
                                   read from compressed code; build it with `--compress=false`";
                    Error::new(ErrorKind::Unsupported, message)
                })?;
                return code?.variables_named(prefix, device);
            }
        };
        Ok(names.into_iter().filter_map(|name| CString::new(name).ok()).collect())
    }

    pub fn initial_value(self, name: &CStr) -> Result<Vec<u8>> {
        match self {
            Self::Cubin(cubin) => return cubin.initial_value(name),
            Self::Ptx(_) => {}
            Self::Fatbin(fatbin) => {
                for member in fatbin.members() {
                    if let Some(Self::Cubin(cubin)) = member?.code()? {
                        return cubin.initial_value(name);
                    }
                }
            }
        }
        let message = "only an uncompressed cubin's variables can be read without loading it";
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

impl fmt::Display for Code<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flavors: Vec<_> = self.flavors().iter().map(Flavor::to_string).collect();
        match self {
            Self::Fatbin(_) => write!(f, "the fat binary of [{}]", flavors.join(", ")),
            _ => write!(f, "the {}", flavors.concat()),
        }
    }
}

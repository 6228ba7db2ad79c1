//! Refuses objects that replace the process's allocator.
//!
//! The libraries are bound to theirs already, so a block from one side would be freed by the other.

#![forbid(unsafe_code)]

use super::error::quoted;
use super::exports::Claim;
use super::input::Input;
use super::scope::Scope;
use super::symbols::Symbols;
use super::{LoadError, LoadErrorKind};

/// What follows the size or the pointer in the names of the operators that a program may replace.
const EXTRA_PARAMETERS: [&[u8]; 6] = [
    b"",
    b"m",
    b"RKSt9nothrow_t",
    b"St11align_val_t",
    b"mSt11align_val_t",
    b"St11align_val_tRKSt9nothrow_t",
];

const C_ALLOCATOR: [&str; 4] = ["malloc", "calloc", "realloc", "free"];

/// The other functions of the C library whose caller frees what they allocate.
const C_GIVERS: [&str; 17] = [
    "__asprintf_chk",
    "__getdelim",
    "__vasprintf_chk",
    "aligned_alloc",
    "asprintf",
    "backtrace_symbols",
    "getdelim",
    "getline",
    "memalign",
    "open_memstream",
    "posix_memalign",
    "reallocarray",
    "realpath",
    "scandir",
    "strdup",
    "strndup",
    "vasprintf",
];

pub fn refuse_replacement(
    inputs: &[Input<'_>],
    symbols: &Symbols<'_>,
    scope: &Scope<'_>,
) -> Result<(), LoadError> {
    let own = symbols.globals.iter().filter(|it| it.is_defined() && it.claim != Claim::Borrowed);
    for global in own.filter(|_| scope.loader.process_symbols) {
        let (what, shares_blocks): (_, fn(&[u8]) -> bool) = match operator(global.name) {
            // Type information and vtables allocate nothing.
            Some(what) => (what, |name| name.starts_with(b"_Z") && !name.starts_with(b"_ZT")),
            None if is_among(global.name, &C_ALLOCATOR) => {
                ("the allocator", |name| is_among(name, &C_ALLOCATOR) || is_among(name, &C_GIVERS))
            }
            None => continue,
        };
        let mut imports = symbols.globals.iter().filter(|it| it.is_imported());
        let other_side = match imports.find(|import| shares_blocks(import.name)) {
            Some(import) if scope.in_process(global.name).is_some() => quoted(import.name),
            // Any later module may call the libraries.
            _ if scope.session.is_some() => "library code".to_owned(),
            _ => continue,
        };
        let message = format!(
            "{} replaces {what}, while {other_side} would go on using the process's; \
             remove it, or put it in a shared library that is loaded first",
            quoted(global.name)
        );
        let input = &inputs[global.definition.0];
        return Err(input.error(LoadErrorKind::Unsupported, message).about(global.name));
    }
    Ok(())
}

fn operator(name: &[u8]) -> Option<&'static str> {
    let (what, rest) = match name {
        [b'_', b'Z', b'n', b'w' | b'a', b'm', rest @ ..] => ("`operator new`", rest),
        [b'_', b'Z', b'd', b'l' | b'a', b'P', b'v', rest @ ..] => ("`operator delete`", rest),
        _ => return None,
    };
    EXTRA_PARAMETERS.contains(&rest).then_some(what)
}

fn is_among(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|other| other.as_bytes() == name)
}

//! What the tools' messages have in common.

use std::fmt::Display;
use std::io::Write;

use offload_runtime::openmp::Name;
use offload_runtime::openmp::observer::Context;

/// In one write, so that the lines of threads do not mix; and with no lock, which a fork could
/// leave held.
pub fn print(text: &str) {
    let _ = crate::output::stderr().write_all(text.as_bytes());
}

pub fn warn(message: &dyn Display) {
    print(&format!("offload: warning: {message}\n"));
}

pub fn name_or_unknown(name: Name) -> String {
    name.text().unwrap_or_else(|| "unknown".into())
}

pub fn place_or_unknown(context: &Context<'_>) -> String {
    context.site.location().map_or("an unknown place".into(), |place| place.to_string())
}

/// A program's names and paths must not steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().collect() } else { String::from(c) })
        .collect()
}

pub struct Counted<'a>(pub usize, pub &'a str);

impl Display for Counted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

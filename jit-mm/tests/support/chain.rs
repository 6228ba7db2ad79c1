//! Any number of small objects from one compile, by renaming its symbols.

use super::tools::Compiler;

pub struct Chain {
    first: Vec<u8>,
    link: Vec<u8>,
}

/// The `int (void)` of object `n`.
pub fn name(n: usize) -> String {
    format!("f{n:06}")
}

impl Chain {
    pub fn new(cc: &Compiler) -> Self {
        let compile = |source| cc.text("small.c", source, "-O2").bytes;
        Self {
            first: compile("int fNNNNNN(void) { return 0; }"),
            link: compile("int fCCCCCC(void); int fNNNNNN(void) { return fCCCCCC() + 1; }"),
        }
    }

    /// Its function returns one more than that of object `callee`, or 0.
    pub fn object(&self, n: usize, callee: Option<usize>) -> Vec<u8> {
        let mut bytes = if callee.is_some() { &self.link } else { &self.first }.clone();
        for (old, n) in callee.map(|n| (b"fCCCCCC", n)).into_iter().chain([(b"fNNNNNN", n)]) {
            let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
            bytes[at..][..old.len()].copy_from_slice(name(n).as_bytes());
        }
        bytes
    }
}

//! The checker's reports. A mistake in a loop is reported once.

use std::collections::HashSet;

use crate::text::print;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mistake {
    OutOfBounds,
    NeverWritten,
    PartlyWritten,
    Dropped,
    StillMapped,
}

#[derive(Default)]
pub struct Findings {
    seen: HashSet<(Mistake, String, String)>,
    errors: usize,
}

impl Findings {
    pub fn report(
        &mut self,
        mistake: Mistake,
        place: &str,
        variable: &str,
        message: std::fmt::Arguments<'_>,
    ) {
        if self.seen.insert((mistake, place.into(), variable.into())) {
            // The others may be what the program means to do.
            let is_error = matches!(mistake, Mistake::OutOfBounds | Mistake::NeverWritten);
            self.errors += usize::from(is_error);
            print(&format!(
                "offload: {}: {place}: {message}\n",
                if is_error { "error" } else { "warning" }
            ));
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors != 0
    }

    pub fn print_totals(&self) {
        let count = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        print(&format!(
            "offload: check: {}, {}\n",
            count(self.errors, "error"),
            count(self.seen.len() - self.errors, "warning")
        ));
    }
}

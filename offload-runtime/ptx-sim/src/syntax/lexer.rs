//! Splitting PTX into tokens.

use std::fmt;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name, or an opcode with its modifiers.
    Word(&'a str),
    /// Without its dot.
    Directive(&'a str),
    Number(&'a str),
    /// Without its quotes.
    Text(&'a str),
    Mark(u8),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Word(text) | Self::Number(text) => write!(f, "`{text:.80}`"),
            Self::Directive(name) => write!(f, "`.{name:.80}`"),
            Self::Text(_) => f.write_str("a string"),
            Self::Mark(mark) => write!(f, "`{}`", char::from(mark)),
            Self::End => f.write_str("the end of the text"),
        }
    }
}

pub struct Lexer<'a> {
    rest: &'a str,
    pub line: u32,
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        // Editors put a mark in front, and compilers count the NUL that ends a C string.
        Self { rest: text.trim_start_matches('\u{feff}').trim_end_matches('\0'), line: 1 }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    fn skip(&mut self, bytes: usize) {
        self.line += self.take(bytes).bytes().filter(|&byte| byte == b'\n').count() as u32;
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.skip(self.rest.bytes().take_while(u8::is_ascii_whitespace).count());
            if self.rest.starts_with("//") {
                self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let end =
                    comment.find("*/").ok_or_else(|| Error::invalid("a comment never ends"))?;
                self.skip(end + 4);
            } else {
                return Ok(());
            }
        }
    }

    /// Where the token ends, if `length` says how many bytes each step of it has.
    fn end_by(&self, length: impl Fn(&[u8], usize) -> usize) -> usize {
        let (bytes, mut end) = (self.rest.as_bytes(), 1);
        while let step @ 1.. = length(bytes, end) {
            end += step;
        }
        end
    }

    pub fn next(&mut self) -> Result<Token<'a>> {
        self.skip_blanks()?;
        let name_step = |has_dots| {
            move |bytes: &[u8], at: usize| match bytes[at..] {
                [b':', b':', ..] => 2,
                [byte, ..] => usize::from(is_name(byte) || (has_dots && byte == b'.')),
                [] => 0,
            }
        };
        Ok(match self.rest.as_bytes() {
            [] => Token::End,
            [b'.', ..] => Token::Directive(&self.take(self.end_by(name_step(false)))[1..]),
            [b'0'..=b'9', ..] => Token::Number(self.take(self.end_by(number_step))),
            [first, ..] if is_name(*first) || *first == b'%' => {
                Token::Word(self.take(self.end_by(name_step(true))))
            }
            [b'"', ..] => {
                let end = self.end_by(|bytes, at| match bytes[at..] {
                    [b'\\', b'"' | b'\\', ..] => 2,
                    [b'"' | b'\n', ..] | [] => 0,
                    _ => 1,
                });
                if !self.rest[end..].starts_with('"') {
                    return Err(Error::invalid("a string does not end on its line"));
                }
                Token::Text(&self.take(end + 1)[1..end])
            }
            [mark, ..] if mark.is_ascii_punctuation() => Token::Mark(self.take(1).as_bytes()[0]),
            _ => {
                let char = self.rest.chars().next().unwrap_or_default();
                return Err(Error::invalid(format_args!("{char:?} has no meaning in PTX")));
            }
        })
    }
}

fn number_step(bytes: &[u8], at: usize) -> usize {
    let is_decimal = !matches!(bytes, [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..]);
    match bytes[at..] {
        [b'e' | b'E', b'+' | b'-', ..] if is_decimal => 2,
        [byte, ..] => usize::from(byte.is_ascii_alphanumeric() || byte == b'.'),
        [] => 0,
    }
}

//! A kernel's `printf`, whose arguments lie in one buffer. The C library formats each conversion.

use std::ffi::{CString, c_int};
use std::ops::Range;

/// A conversion, such as `%-*.3ld`, and the places of its arguments.
struct Conversion<'a> {
    /// Its flags, width and precision.
    options: &'a [u8],
    /// The arguments that stars among those stand for.
    stars: Vec<Range<usize>>,
    length: &'a [u8],
    letter: u8,
    value: Range<usize>,
}

pub struct Format<'a> {
    /// Plain text, and the conversion after it.
    parts: Vec<(&'a [u8], Option<Conversion<'a>>)>,
    argument_bytes: usize,
}

fn split_while<'a>(text: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let count = text.iter().take_while(|byte| allowed.contains(byte)).count();
    text.split_off(..count).unwrap_or_default()
}

fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Whether the options have the order that C demands, so that each star takes one argument.
fn are_well_formed(mut options: &[u8]) -> bool {
    let skip_count = |text: &mut &[u8]| match text.strip_prefix(b"*") {
        Some(rest) => *text = rest,
        None => drop(split_while(text, b"0123456789")),
    };
    split_while(&mut options, b"-+ #0");
    skip_count(&mut options);
    if let Some(mut precision) = options.strip_prefix(b".") {
        skip_count(&mut precision);
        options = precision;
    }
    options.is_empty()
}

impl<'a> Format<'a> {
    /// Unless the arguments are packed, each is aligned to its size. What is no conversion, and
    /// `%n`, is plain text.
    pub fn parse(text: &'a [u8], is_packed: bool) -> Self {
        let (mut rest, mut parts, mut end) = (until_nul(text), Vec::new(), 0usize);
        let mut place = |bytes: usize| {
            end = if is_packed { end } else { end.next_multiple_of(bytes) } + bytes;
            end - bytes..end
        };
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            let mut after = &rest[percent + 1..];
            let (options, length) =
                (split_while(&mut after, b"-+ #.*0123456789"), split_while(&mut after, b"hlLjzt"));
            let letter = after.split_off_first().copied().filter(|_| are_well_formed(options));
            let bytes = match letter.unwrap_or(0) {
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B'
                    if matches!(length, b"" | b"h" | b"hh") =>
                {
                    4
                }
                b'c' => 4,
                letter if b"diouxXbBfFeEgGaAsp".contains(&letter) => 8,
                letter => {
                    parts.push((&rest[..=percent], None));
                    rest = if letter == b'%' { after } else { &rest[percent + 1..] };
                    continue;
                }
            };
            let stars = options.iter().filter(|&&byte| byte == b'*').map(|_| place(4)).collect();
            let conversion = Conversion {
                options,
                stars,
                length,
                letter: letter.unwrap_or(0),
                value: place(bytes),
            };
            parts.push((&rest[..percent], Some(conversion)));
            rest = after;
        }
        parts.push((rest, None));
        Self { parts, argument_bytes: end }
    }

    pub fn argument_bytes(&self) -> usize {
        self.argument_bytes
    }

    /// The device addresses of the strings to print.
    pub fn strings(&self, arguments: &[u8]) -> Vec<u64> {
        let all = self.parts.iter().filter_map(|(_, conversion)| conversion.as_ref());
        let addresses = all.filter(|it| it.letter == b's').map(|it| read(arguments, &it.value));
        addresses.filter(|&address| address != 0).collect()
    }

    /// `None` if the C library cannot do it.
    pub fn apply(&self, arguments: &[u8], strings: Vec<Vec<u8>>) -> Option<Vec<u8>> {
        let (mut text, mut strings) = (Vec::new(), strings.into_iter());
        for (plain, conversion) in &self.parts {
            text.extend(*plain);
            if let Some(conversion) = conversion {
                text.extend(conversion.apply(arguments, &mut strings)?);
            }
        }
        Some(text)
    }
}

fn read(arguments: &[u8], place: &Range<usize>) -> u64 {
    let bytes = arguments.get(place.clone()).unwrap_or_default();
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Conversion<'_> {
    fn apply(
        &self,
        arguments: &[u8],
        strings: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let value = read(arguments, &self.value);
        // A GPU's `long double` is a `double`, and it has no wide characters.
        let length: &[u8] = match (self.letter, self.value.len()) {
            (b'c' | b's' | b'p' | b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A', _) => b"",
            (_, 4) => self.length,
            _ => b"ll",
        };
        let specifier = CString::new([b"%", self.options, length, &[self.letter]].concat()).ok()?;
        let stars: Vec<_> =
            self.stars.iter().map(|place| read(arguments, place) as c_int).collect();
        let string = match (self.letter, value) {
            (b's', 1..) => CString::new(until_nul(&strings.next()?)).ok()?,
            _ => c"(null)".into(),
        };
        let print = |into: &mut [u8]| {
            macro_rules! with {
                ($value:expr) => {{
                    let (start, room, specifier) = (into.as_mut_ptr().cast(), into.len(), specifier.as_ptr());
                    // SAFETY: the specifier is one conversion, and these are its stars and its value.
                    unsafe {
                        match stars[..] {
                            [first, second] => libc::snprintf(start, room, specifier, first, second, $value),
                            [first] => libc::snprintf(start, room, specifier, first, $value),
                            _ => libc::snprintf(start, room, specifier, $value),
                        }
                    }
                }};
            }
            usize::try_from(match self.letter.to_ascii_lowercase() {
                b's' => with!(string.as_ptr()),
                b'f' | b'e' | b'g' | b'a' => with!(f64::from_bits(value)),
                _ if self.value.len() == 4 => with!(value as c_int),
                _ => with!(value),
            })
        };
        let mut text = vec![0; print(&mut []).ok()? + 1];
        print(&mut text).ok().map(|length| text[..length].to_vec())
    }
}

//! The driver's `vprintf`, whose arguments lie in a buffer, each at its own alignment.

use fish_printf::{Arg, printf_c_locale};

use crate::error::{Error, Result};
use crate::machine::Cpu;

/// The driver's buffer has this size, and so no call can print more.
const MAX_BYTES: usize = 1 << 20;

/// A C string of at most `most` bytes.
pub fn read_string(cpu: &mut Cpu<'_>, lane: usize, address: u64, most: usize) -> Result<Vec<u8>> {
    let addresses = (0..most.min(MAX_BYTES) as u64).map(|offset| address.wrapping_add(offset));
    let bytes = addresses.map(|address| cpu.load_one::<u8>(lane, address).map(|byte| byte as u8));
    bytes.take_while(|byte| *byte != Ok(0)).collect()
}

struct Arguments<'c, 'a> {
    cpu: &'c mut Cpu<'a>,
    lane: usize,
    next: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn take(&mut self, is_wide: bool) -> Result<u64> {
        let bytes = if is_wide { 8 } else { 4 };
        let address = self.next.wrapping_add(self.next.wrapping_neg() % bytes);
        (self.next, self.count) = (address.wrapping_add(bytes), self.count + 1);
        let load = if is_wide { Cpu::load_one::<u64> } else { Cpu::load_one::<i32> };
        load(self.cpu, self.lane, address)
    }

    /// A width or a precision: digits, or a star that stands for an argument.
    fn count(&mut self, format: &mut &[u8]) -> Result<i64> {
        let count = match split_while(format, b"0123456789") {
            [] if !split_while(format, b"*").is_empty() => self.take(false)? as i64,
            digits => digits.iter().fold(0i64, |all, digit| {
                all.saturating_mul(10).saturating_add((digit - b'0').into())
            }),
        };
        if count.unsigned_abs() > MAX_BYTES as u64 {
            return Err(Error::limit(format_args!("`printf` makes at most {MAX_BYTES} bytes")));
        }
        Ok(count)
    }

    /// Formats the conversion at the start of `format`, which follows a `%`. `None` if it is none.
    fn convert(&mut self, format: &mut &[u8]) -> Result<Option<Vec<u8>>> {
        let mut flags: String =
            split_while(format, b"-+ #0").iter().map(|&it| char::from(it)).collect();
        let width = self.count(format)?;
        flags.extend((width < 0).then_some('-'));
        let precision = if split_while(format, b".").is_empty() { -1 } else { self.count(format)? };
        let (width, precision) = (width.unsigned_abs() as usize, usize::try_from(precision).ok());
        let bits = match split_while(format, b"hlLjzt") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let Some(&conversion) = format.split_off_first() else { return Ok(None) };
        let padded = |text: Vec<u8>| {
            let padding = vec![b' '; width.saturating_sub(text.len())];
            Some(if flags.contains('-') { [text, padding] } else { [padding, text] }.concat())
        };
        let number = match conversion {
            b'%' => return Ok(Some(vec![b'%'])),
            b'c' => return Ok(padded(vec![self.take(false)? as u8])),
            b'p' => {
                let address = self.take(true)?;
                return Ok(padded(if address == 0 {
                    "(nil)".into()
                } else {
                    format!("{address:#x}").into()
                }));
            }
            b's' => {
                return Ok(padded(match self.take(true)? {
                    0 => "(null)".into(),
                    address => {
                        read_string(self.cpu, self.lane, address, precision.unwrap_or(usize::MAX))?
                    }
                }));
            }
            b'd' | b'i' => {
                Arg::SInt((self.take(bits == 64)? as i64) << (64 - bits) >> (64 - bits), 64)
            }
            b'u' | b'o' | b'x' | b'X' => {
                Arg::UInt(self.take(bits == 64)? << (64 - bits) >> (64 - bits))
            }
            _ if b"fFeEgGaA".contains(&conversion) => Arg::Float(f64::from_bits(self.take(true)?)),
            _ => return Ok(None),
        };
        let width = if width == 0 { String::new() } else { width.to_string() };
        let precision = precision.map(|precision| format!(".{precision}")).unwrap_or_default();
        let (specifier, mut text) =
            (format!("%{flags}{width}{precision}{}", char::from(conversion)), String::new());
        Ok(printf_c_locale(&mut text, specifier.as_str(), &mut [number]).ok().map(|_| text.into()))
    }
}

fn split_while<'a>(text: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let count = text.iter().take_while(|byte| allowed.contains(byte)).count();
    text.split_off(..count).unwrap_or_default()
}

/// Returns the number of arguments that it used, as the driver's does.
pub fn printf(cpu: &mut Cpu<'_>, lane: usize, format: u64, arguments: u64) -> Result<u64> {
    if format == 0 {
        return Ok(u64::MAX);
    }
    let format = read_string(cpu, lane, format, usize::MAX)?;
    let (mut arguments, mut rest) =
        (Arguments { cpu, lane, next: arguments, count: 0 }, &format[..]);
    let mut text = Vec::new();
    while let Some(&byte) = rest.split_off_first().filter(|_| text.len() < MAX_BYTES) {
        let mut after = rest;
        match if byte == b'%' { arguments.convert(&mut after)? } else { None } {
            Some(converted) => {
                text.extend(converted);
                rest = after;
            }
            None => text.push(byte),
        }
    }
    arguments.cpu.grid.output.append(&mut text);
    Ok(arguments.count)
}

//! Opens a file, a pipe or stdin as text, to be read once from its start.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Enough to tell a log from a table, even after a torn first line.
const OPENING: u64 = 4_096;
/// A DOS editor ends a file with it.
const CTRL_Z: u8 = 0x1a;

pub struct Input {
    pub opening: Vec<u8>,
    /// Zero for a pipe.
    pub length: u64,
    /// All of it, the opening too, in UTF-8 and with a newline after each line.
    pub text: Box<dyn Read>,
}

impl Input {
    /// `-` is stdin.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::of(io::stdin(), 0);
        }
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        Self::of(file, length)
    }

    pub fn of(bytes: impl Read + 'static, length: u64) -> io::Result<Self> {
        let decoded =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes);
        let (mut text, mut opening) = (Newlines { inner: decoded, last: b'\n' }, Vec::new());
        text.by_ref().take(OPENING).read_to_end(&mut opening)?;
        Ok(Self { text: Box::new(Cursor::new(opening.clone()).chain(text)), opening, length })
    }
}

/// The `csv` crate reads any line ending, but numbers the lines rightly only if they end in a plain newline.
struct Newlines<R> {
    inner: R,
    last: u8,
}

impl<R: Read> Read for Newlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            let mut length = self.inner.read(buffer)?;
            match (length, self.last) {
                (0, b'\n' | b'\r') => break,
                (0, _) => (buffer[0], length) = (b'\n', 1),
                _ => {}
            }
            for at in 0..length {
                let byte = buffer[at];
                if byte != CTRL_Z && (std::mem::replace(&mut self.last, byte), byte) != (b'\r', b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
        }
        Ok(kept)
    }
}

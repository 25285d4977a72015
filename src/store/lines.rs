//! The one way in which the stores' files are read: a line at a time, within a bound.

use std::io::{self, BufRead, BufReader, Read};

/// Of a longer line only the start is read, so that a file without newlines cannot use up the memory.
pub const LONGEST_LINE: u64 = 2 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, input), line: Vec::new() }
    }

    /// Whether there was another line. After an error, the line holds what came before that.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        let length = self.input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line)?;
        if length as u64 == LONGEST_LINE && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(length > 0)
    }

    pub fn line(&self) -> &[u8] {
        &self.line
    }
}

pub fn each(input: impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut lines = Lines::new(input);
    while lines.advance()? {
        take(lines.line())?;
    }
    Ok(())
}

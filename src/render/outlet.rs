//! A stream that a thread of its own writes, so that a reader who stalls holds up nothing else.
//!
//! Not `tracing-appender`: it hides a failed write, which must give exit code 3, and waits only a second for a pager.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use canary_core::text::count;

/// How long a sender waits for its text to be written, which keeps stdout and stderr in order.
const TURN: Duration = Duration::from_millis(100);
/// How long the last lines get once we are told to stop.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("cannot write to {0}: {1}")]
    Failed(&'static str, io::Error),
    #[error("dropped {} because {stream} was not read. The journal has every result", count(*lines, "line"))]
    Dropped { stream: &'static str, lines: usize },
}

pub struct Outlet {
    name: &'static str,
    state: Mutex<OutletState>,
    changed: Condvar,
}

#[derive(Default)]
struct OutletState {
    /// Its first text is the one being written.
    queue: VecDeque<Arc<[u8]>>,
    queued_bytes: usize,
    most_bytes: Option<usize>,
    is_hurried: bool,
    dropped_lines: usize,
    /// How many of those have been warned of.
    told_lines: usize,
    error: Option<io::Error>,
}

impl Outlet {
    pub fn open(name: &'static str, stream: impl Write + Send + 'static) -> Arc<Self> {
        let outlet = Arc::new(Self { name, state: Mutex::default(), changed: Condvar::new() });
        let writer = outlet.clone();
        std::thread::spawn(move || writer.write_all_to(stream));
        outlet
    }

    /// From now on, text is dropped while this much is waiting.
    pub fn bound(&self, bytes: usize) {
        self.state().most_bytes = Some(bytes);
    }

    /// Puts an end to the patience of [`Self::finish`].
    pub fn hurry(&self) {
        self.state().is_hurried = true;
        self.changed.notify_all();
    }

    pub fn send(&self, text: &[u8]) {
        let mut state = self.state();
        if state.most_bytes.is_some_and(|most| state.queued_bytes >= most) {
            let is_first = state.dropped_lines == state.told_lines;
            state.dropped_lines += lines_in(text);
            drop(state);
            // stderr cannot take word of its own stall.
            if is_first && self.name == "stdout" {
                tracing::warn!("stdout is not being read, so results go only to the journal until it is");
            }
            return;
        }
        state.queue.push_back(text.into());
        state.queued_bytes += text.len();
        self.changed.notify_all();
        if state.queue.len() == 1 {
            drop(self.changed.wait_timeout_while(state, TURN, |state| !state.queue.is_empty()));
        }
    }

    /// Waits for the reader, who may be a person with a pager, and says what never reached them.
    pub fn finish(&self) -> Result<(), OutputError> {
        let patiently = self.changed.wait_while(self.state(), |state| !state.queue.is_empty() && !state.is_hurried);
        let state = patiently.unwrap_or_else(PoisonError::into_inner);
        let briefly = self.changed.wait_timeout_while(state, GRACE, |state| !state.queue.is_empty());
        let (mut state, _) = briefly.unwrap_or_else(PoisonError::into_inner);
        let lines = state.dropped_lines + state.queue.iter().map(|text| lines_in(text)).sum::<usize>();
        match state.error.take() {
            Some(error) => Err(OutputError::Failed(self.name, error)),
            None if lines > 0 => Err(OutputError::Dropped { stream: self.name, lines }),
            None => Ok(()),
        }
    }

    fn write_all_to(&self, mut stream: impl Write) {
        loop {
            let state = self.changed.wait_while(self.state(), |state| state.queue.is_empty());
            let Some(text) = state.unwrap_or_else(PoisonError::into_inner).queue.front().cloned() else { continue };
            // A closed pipe is no error: `| head` has all that it wants.
            let error = write_patiently(&mut stream, &text).err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
            // Said while the text is still queued, so that the program cannot end before it is.
            if let Some(warning) = self.note(error) {
                tracing::warn!("{warning}");
            }
            let mut state = self.state();
            state.queue.pop_front();
            state.queued_bytes -= text.len();
            self.changed.notify_all();
        }
    }

    /// What a command that runs on should say now, rather than at its end.
    fn note(&self, error: Option<io::Error>) -> Option<String> {
        let mut state = self.state();
        if let Some(error) = error.filter(|_| state.error.is_none()) {
            let warning = format!("results go only to the journal while {} fails: {error}", self.name);
            state.error = Some(error);
            return state.most_bytes.map(|_| warning);
        }
        let lines = state.dropped_lines - state.told_lines;
        let has_caught_up = state.queue.len() == 1;
        (has_caught_up && lines > 0).then(|| {
            state.told_lines = state.dropped_lines;
            OutputError::Dropped { stream: self.name, lines }.to_string()
        })
    }

    fn state(&self) -> MutexGuard<'_, OutletState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whoever shares a pipe may have made it non-blocking, and then a slow reader looks like an error.
fn write_patiently(stream: &mut impl Write, mut text: &[u8]) -> io::Result<()> {
    loop {
        let outcome = if text.is_empty() { stream.flush().map(|()| 0) } else { stream.write(text) };
        match outcome {
            Ok(_) if text.is_empty() => return Ok(()),
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => text = &text[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error),
        }
    }
}

fn lines_in(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    use super::*;

    const LINE: usize = 1_024;
    const LINES: usize = 4_000;

    /// Sends far more than the stream holds, and only then reads. Gives the lines that were dropped.
    fn dropped_with(bound: Option<usize>) -> usize {
        let (mut reader, writer) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        reader.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let outlet = Outlet::open("stdout", writer);
        bound.inspect(|bytes| outlet.bound(*bytes));
        let line = "x".repeat(LINE - 1) + "\n";
        (0..LINES).for_each(|_| outlet.send(line.as_bytes()));
        assert!(bound.is_none_or(|bytes| outlet.state().queued_bytes <= bytes));

        let dropped = outlet.state().dropped_lines;
        reader.read_exact(&mut vec![0; (LINES - dropped) * LINE]).unwrap();
        match outlet.finish() {
            Ok(()) => 0,
            Err(OutputError::Dropped { lines, .. }) if lines == dropped => lines,
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn every_line_is_either_written_or_counted_and_only_a_bound_drops_any() {
        assert_eq!(dropped_with(None), 0);
        assert!(dropped_with(Some(8 * LINE)) > 0);
    }
}

//! A file of lines that several processes append to, and that can be kept within a size.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::beside;

/// Another process holds the lock only while it copies the file.
const LOCK_WAIT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct LineFile {
    path: PathBuf,
    max_size: Option<u64>,
}

impl LineFile {
    /// With `max_size`, the oldest lines make way for new ones.
    pub fn new(path: &Path, max_size: Option<u64>) -> Self {
        Self { path: path.to_owned(), max_size }
    }

    /// Fails now if the file cannot be written.
    pub fn open(path: &Path, max_size: Option<u64>) -> io::Result<Self> {
        let lines = Self::new(path, max_size);
        lines.file()?;
        if max_size.is_some() && is_plain_file(path) {
            open_lock(&lines.lock_path()?)?;
        }
        Ok(lines)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One or more lines, without the last newline. They are on the disk when it returns.
    pub fn append(&self, lines: &str) -> io::Result<()> {
        let length = self.path.metadata().map_or(0, |found| found.len());
        if let Some(max_size) = self.max_size.filter(|max_size| length + lines.len() as u64 + 2 > *max_size)
            && is_plain_file(&self.path)
            // A quarter goes at a time, so that the file is seldom copied.
            && let Err(error) = self.keep_last((max_size / 4 * 3).saturating_sub(lines.len() as u64))
        {
            tracing::warn!("cannot drop the oldest lines of {}: {error}", self.path.display());
        }
        // There is a lock only where some process rewrites the file. No line is given up for want of it.
        let _lock = self.lock_path().and_then(|lock| hold(File::options().write(true).open(lock)?));
        append_to(self.file()?, lines)
    }

    /// Replaces the file with what `copy` makes of it. A reader, or a crash, finds the old one or the new one whole.
    pub fn rewrite<T>(
        &self,
        copy: impl FnOnce(&mut BufReader<File>, &mut dyn Write) -> io::Result<T>,
    ) -> io::Result<T> {
        let _lock = hold(open_lock(&self.lock_path()?)?)?;
        let (old, draft) = (self.file()?, beside::hidden(&self.path, "draft"));
        let replace = || {
            let new = File::create(&draft)?;
            new.set_permissions(old.metadata()?.permissions())?;
            let mut out = BufWriter::new(&new);
            let outcome = copy(&mut BufReader::new(old), &mut out)?;
            out.flush()?;
            new.sync_data()?;
            fs::rename(&draft, self.path.canonicalize()?)?;
            Ok(outcome)
        };
        replace().inspect_err(|_| _ = fs::remove_file(&draft))
    }

    fn keep_last(&self, bytes: u64) -> io::Result<()> {
        self.rewrite(|old, new| {
            // From one byte earlier, in case a line begins right there.
            if let Some(cut) = old.get_ref().metadata()?.len().checked_sub(bytes + 1) {
                old.seek(SeekFrom::Start(cut))?;
                old.skip_until(b'\n')?;
            }
            io::copy(old, new).map(drop)
        })
    }

    /// Opened for each write, so that the file can be rotated under a running service.
    fn file(&self) -> io::Result<File> {
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        OpenOptions::new().read(true).append(true).create(true).open(&self.path)
    }

    /// Beside the file itself, if its path is a link.
    fn lock_path(&self) -> io::Result<PathBuf> {
        Ok(self.path.canonicalize()?.with_added_extension("lock"))
    }
}

/// A file's lines as they were when it was opened, without one that was being written, and then some `more`.
pub struct WholeLines {
    file: Option<(File, u64)>,
    more: Vec<u8>,
}

impl WholeLines {
    pub fn of(mut file: File, more: Vec<u8>) -> io::Result<Self> {
        const LONGEST_LINE: u64 = 64 << 10;
        let length = file.metadata()?.len();
        let (tail_at, mut tail) = (length.saturating_sub(LONGEST_LINE), Vec::new());
        file.seek(SeekFrom::Start(tail_at))?;
        (&file).take(length - tail_at).read_to_end(&mut tail)?;
        let last_begins = memchr::memrchr(b'\n', &tail).map_or(0, |newline| newline + 1);
        // An editor may have dropped the last newline.
        let is_torn =
            serde_json::from_slice::<serde::de::IgnoredAny>(&tail[last_begins..]).is_err_and(|error| error.is_eof());
        let (length, gap) = if is_torn {
            (tail_at + last_begins as u64, "")
        } else {
            (length, if more.is_empty() { "" } else { "\n" })
        };
        Ok(Self { file: Some((file, length)), more: [gap.as_bytes(), &more].concat() })
    }

    pub fn of_text(more: Vec<u8>) -> Option<Self> {
        (!more.is_empty()).then_some(Self { file: None, more })
    }

    pub fn length(&self) -> u64 {
        self.file.as_ref().map_or(0, |(_, length)| *length) + self.more.len() as u64
    }

    /// From the start, each time.
    pub fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        let Some((file, length)) = &self.file else { return Ok(Box::new(self.more.as_slice())) };
        let mut file = file;
        file.rewind()?;
        // A write that the disk took only in part is taken back, and a tar file must still get its full length.
        Ok(Box::new(file.chain(io::repeat(b'\n')).take(*length).chain(self.more.as_slice())))
    }
}

/// Not a pipe, a device or a stream.
pub fn is_plain_file(path: &Path) -> bool {
    path.is_file() && !is_stream(path)
}

/// A name such as `/dev/stdout`, for whatever our output goes to.
pub fn is_stream(path: &Path) -> bool {
    path.parent() == Some(Path::new("/dev")) || path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// A file that has the name already is locked as it is.
fn open_lock(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Without waiting.
pub fn try_lock(path: &Path) -> Result<File, TryLockError> {
    open_lock(path).map_err(TryLockError::Error).and_then(|lock| lock.try_lock().map(|()| lock))
}

/// The lock lasts until the file is dropped, or the process dies. A file system without locks gives none.
fn hold(lock: File) -> io::Result<File> {
    let began = Instant::now();
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        if began.elapsed() > LOCK_WAIT {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked"));
        }
        std::thread::sleep(LOCK_POLL);
    }
    Ok(lock)
}

/// One write, which first closes a line that a crash left torn. It is taken back if the disk has room for only a part.
fn append_to(mut file: File, lines: &str) -> io::Result<()> {
    let metadata = file.metadata()?;
    let mut last = [b'\n'];
    if metadata.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    let text = format!("{}{lines}\n", if last == [b'\n'] { "" } else { "\n" }).into_bytes();
    if !metadata.is_file() {
        return file.write_all(&text);
    }
    let written = file.write(&text)?;
    if let Err(error) = file.write_all(&text[written..]) {
        // Unless another process has added to it meanwhile.
        if file.metadata()?.len() == metadata.len() + written as u64 {
            file.set_len(metadata.len())?;
        }
        return Err(error);
    }
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers_in(path: &Path) -> Vec<usize> {
        fs::read_to_string(path)
            .unwrap()
            .lines()
            .map(|line| line.strip_prefix("line ").unwrap().parse().unwrap())
            .collect()
    }

    #[test]
    fn a_bounded_file_holds_its_latest_lines_whole_and_stays_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let (link, real) = (folder.path().join("link"), folder.path().join("real"));
        std::os::unix::fs::symlink(&real, &link).unwrap();
        let lines = LineFile::open(&link, Some(200)).unwrap();
        for number in 100..200 {
            lines.append(&format!("line {number}")).unwrap();
            assert!(real.metadata().unwrap().len() <= 200);
        }
        let kept = numbers_in(&real);
        assert!(kept.len() >= 15 && kept == Vec::from_iter(200 - kept.len()..200), "{kept:?}");
        assert!(link.is_symlink());
    }

    #[test]
    fn a_rewrite_leaves_alone_the_files_whose_names_begin_with_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let others = ["j.new", "j.lock"].map(|name| folder.path().join(name));
        others.iter().for_each(|other| fs::write(other, "line 1\n").unwrap());
        LineFile::open(&folder.path().join("j"), Some(200)).unwrap().keep_last(100).unwrap();
        assert_eq!(others.map(|other| numbers_in(&other)), [[1], [1]]);
    }

    #[test]
    fn no_line_is_lost_to_a_rewrite_by_another_writer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lines");
        let (bounded, unbounded) =
            (LineFile::open(&path, Some(1 << 20)).unwrap(), LineFile::open(&path, None).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| (0..50).for_each(|_| bounded.keep_last(1 << 20).unwrap()));
            (0..50).for_each(|number| unbounded.append(&format!("line {number}")).unwrap());
        });
        assert_eq!(numbers_in(&path), Vec::from_iter(0..50));
    }
}

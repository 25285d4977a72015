//! The names of the files that lie beside a journal. No two journals share one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::export::{self, ExportPart};
use super::line_file::WholeLines;
use super::{node_log, whole_file};

/// In the order in which a report reads them.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Log {
    Nodes,
    Pool,
    Demand,
}

impl Log {
    /// `journal.demand.jsonl` for `journal.jsonl`, and `j.prod-demand.jsonl` for `j.prod`: with a dot there, it would
    /// be the log of `j.prod.jsonl`.
    pub fn own_path(self, journal: &Path) -> PathBuf {
        if journal.extension().is_some_and(|extension| extension == "jsonl") {
            return self.shared_path(journal);
        }
        let mut name = journal.as_os_str().to_owned();
        name.push(format!("-{self}.jsonl"));
        name.into()
    }

    /// The journal's own log or, until it has one, the log that release 0.1 kept for it.
    pub fn path_to_read(self, journal: &Path) -> PathBuf {
        self.inherited(journal).unwrap_or_else(|| self.own_path(journal))
    }

    /// As it is now. `None` if the journal has no such log.
    pub fn whole_lines(self, journal: &Path) -> io::Result<Option<WholeLines>> {
        // Read first, since an hour that ends meanwhile moves from there into the log.
        let open_lines = if self == Self::Nodes {
            fs::read(node_log::open_lines_path(journal)).unwrap_or_default()
        } else {
            Vec::new()
        };
        match fs::File::open(self.path_to_read(journal)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(WholeLines::of_text(open_lines)),
            file => WholeLines::of(file?, open_lines).map(Some),
        }
    }

    /// From beside the journal, or from within it if it is an export. `None` if there is no such log.
    pub fn read<T>(
        self,
        journal: &Path,
        mut read: impl FnMut(&mut dyn io::Read) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some(export) = export::open(journal) else {
            return self.whole_lines(journal)?.map(|lines| read(&mut lines.reader()?)).transpose();
        };
        let mut found = None;
        export::each_part(export, |part, content| {
            if part == ExportPart::Log(self) {
                found = Some(read(content)?);
            }
            // Only the end shows that it is whole.
            Ok(true)
        })?;
        Ok(found)
    }

    /// Begins the journal's own log as a copy of what release 0.1 kept, since another journal may share that.
    pub fn take_over(self, journal: &Path) -> io::Result<()> {
        let Some(shared) = self.inherited(journal) else { return Ok(()) };
        whole_file::write_with(&self.own_path(journal), |own| io::copy(&mut fs::File::open(shared)?, own).map(drop))
    }

    /// Release 0.1 put this in place of any extension.
    pub(super) fn shared_path(self, journal: &Path) -> PathBuf {
        journal.with_extension(format!("{self}.jsonl"))
    }

    fn inherited(self, journal: &Path) -> Option<PathBuf> {
        let shared = self.shared_path(journal);
        (self != Self::Nodes && shared.is_file() && !self.own_path(journal).exists() && !is_anothers(journal))
            .then_some(shared)
    }
}

/// Whether the shared logs are those of a journal that still writes them, or of an older one than this.
fn is_anothers(journal: &Path) -> bool {
    let has_lines = |path: &Path| path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    let neighbours = fs::read_dir(whole_file::folder_of(journal)).into_iter().flatten().flatten();
    let mut namesakes = neighbours.map(|entry| entry.path()).filter(|path| path.file_stem() == journal.file_stem());
    journal.with_extension("jsonl").exists() || (!has_lines(journal) && namesakes.any(|path| has_lines(&path)))
}

/// `.journal.jsonl.PURPOSE`, beside the file itself if its path is a link. `journal.jsonl*` does not match it.
pub fn hidden(file: &Path, purpose: &str) -> PathBuf {
    let file = whole_file::resolve(file);
    let mut name = OsString::from(".");
    name.push(file.file_name().unwrap_or_default());
    file.with_file_name(name).with_added_extension(purpose)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_log_under_its_old_name_is_read_and_carried_on_by_its_own_journal_only() {
        let folder = tempfile::tempdir().unwrap();
        let [prod, dev, old] = ["j.prod", "j.dev", "j.demand.jsonl"].map(|name| folder.path().join(name));
        fs::write(&old, "weeks\n").unwrap();
        assert_eq!(Log::Demand.path_to_read(&prod), old);

        fs::write(&prod, "a result\n").unwrap();
        [&prod, &dev].into_iter().for_each(|journal| Log::Demand.take_over(journal).unwrap());
        let own = Log::Demand.path_to_read(&prod);
        assert!(own.ends_with("j.prod-demand.jsonl") && !Log::Demand.path_to_read(&dev).exists());
        assert_eq!([own, old].map(|log| fs::read_to_string(log).unwrap()), ["weeks\n"; 2]);
        assert_eq!(Log::Pool.own_path(Path::new("journal.jsonl")), Path::new("journal.pool.jsonl"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_two_journals_share_a_log(names in prop::collection::btree_set(prop::collection::vec(0..4_usize, 0..4), 2..30)) {
            let journal = |parts: &Vec<usize>| {
                let parts = parts.iter().map(|part| [".prod", ".jsonl", ".demand", "-demand"][*part]);
                PathBuf::from(String::from_iter(["j"].into_iter().chain(parts)))
            };
            let logs = std::collections::BTreeSet::from_iter(names.iter().map(|it| Log::Demand.own_path(&journal(it))));
            prop_assert_eq!(logs.len(), names.len());
        }
    }
}

//! Replaces a small file so that a reader, or a crash, finds the old one or the new one whole.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

/// Where Linux gives up too.
const MOST_LINKS: usize = 40;

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    write_with(path, |out| out.write_all(text.as_bytes()))
}

/// A link stays a link, and a file keeps its permissions. A new one gets those of the umask.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let path = resolve(path);
    let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder_of(&path))?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    let mut out = BufWriter::new(draft.as_file());
    fill(&mut out)?;
    out.into_inner()?.sync_data()?;
    draft.persist(&path)?;
    Ok(())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where a write to this path would land. Unlike `canonicalize`, it needs neither the file nor its folder to exist.
pub fn resolve(path: &Path) -> PathBuf {
    fn walk(mut place: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
        for part in path.components() {
            match (part, place.join(part).read_link()) {
                (Component::CurDir, _) => {}
                (Component::ParentDir, _) => _ = place.pop(),
                (_, Ok(target)) if *links < MOST_LINKS => {
                    *links += 1;
                    place = walk(place, &target, links);
                }
                _ => place.push(part),
            }
        }
        place
    }
    walk(std::env::current_dir().unwrap_or_default(), path, &mut 0)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_link_and_its_permissions_and_no_draft_stays() {
        let folder = tempfile::tempdir().unwrap();
        let (link, real) = (folder.path().join("link"), folder.path().join("real"));
        write(&real, "old").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o660)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();

        write(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o660);
        assert!(link.is_symlink());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

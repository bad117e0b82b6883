//! Temporary directories for the data of cases.

use std::{
    env,
    fs::{self, File},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::statvfs;
use tempfile::TempDir;

const NAME_PREFIX: &str = "remap-fuzz-scratch-";
/// Cases create many small files, so an in-memory file system is preferred.
const SHARED_MEMORY_DIRECTORY: &str = "/dev/shm";
/// The free space that a run needs at its start.
const MIN_FREE_MIB_AT_START: u64 = 48;
/// With less free space after a case, the case may have failed because the file system was full.
pub(crate) const MIN_FREE_MIB_AFTER_CASE: u64 = 16;
const MIN_FREE_INODES: u64 = 1000;

/// A directory that is removed on drop or, if the process is killed, by the next run.
pub struct ScratchDirectory {
    directory: TempDir,
    /// Marks the directory as in use. The kernel releases the lock when the process ends.
    _lock: File,
}

impl ScratchDirectory {
    /// Creates a directory under `TMPDIR` if that is set, and otherwise under the first of
    /// `/dev/shm` and `/tmp` that has free space.
    pub fn create() -> Result<Self> {
        let parents = match env::var_os("TMPDIR").filter(|value| !value.is_empty()) {
            Some(parent) => vec![path::absolute(parent)?],
            None => vec![SHARED_MEMORY_DIRECTORY.into(), "/tmp".into()],
        };
        Self::create_in_first_usable(&parents, MIN_FREE_MIB_AT_START)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    fn create_in_first_usable(parents: &[PathBuf], min_free_mib: u64) -> Result<Self> {
        // First, because abandoned directories may be what fills a file system.
        parents.iter().for_each(|parent| remove_abandoned_directories(parent));
        let mut errors = Vec::new();
        for parent in parents {
            match check_free_space(parent, min_free_mib).and_then(|()| Self::create_in(parent)) {
                Ok(directory) => return Ok(directory),
                Err(error) => errors.push(format!("{}: {error:#}", parent.display())),
            }
        }
        Err(anyhow!(errors.join("; ")))
            .context("cannot create a scratch directory; set TMPDIR to a directory with free space")
    }

    fn create_in(parent: &Path) -> Result<Self> {
        loop {
            let directory = tempfile::Builder::new().prefix(NAME_PREFIX).tempdir_in(parent)?;
            // Until the lock is held, another run may remove the directory as abandoned.
            let lock = match File::open(directory.path()) {
                Err(_) if !directory.path().exists() => continue,
                opened => opened?,
            };
            // Where the file system has no locks, no other run can lock and remove it either.
            let _ = lock.lock();
            if directory.path().exists() {
                return Ok(Self { directory, _lock: lock });
            }
        }
    }
}

/// Removes the scratch directories in `parent` that no process has locked. Errors are
/// ignored, since the run does not depend on the removal.
fn remove_abandoned_directories(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(NAME_PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|file_type| file_type.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Returns an error if the file system of `directory` has less than `min_free_mib` or few inodes.
pub(crate) fn check_free_space(directory: &Path, min_free_mib: u64) -> Result<()> {
    let usage = statvfs(directory)?;
    // A file system without a limit reports a total of zero.
    let free_bytes = usage.f_bavail.saturating_mul(usage.f_frsize);
    ensure!(
        usage.f_blocks == 0 || free_bytes >> 20 >= min_free_mib,
        "the file system has less than {min_free_mib} MiB free"
    );
    ensure!(
        usage.f_files == 0 || usage.f_favail >= MIN_FREE_INODES,
        "the file system has fewer than {MIN_FREE_INODES} free inodes"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;

    #[test]
    fn removes_only_unlocked_scratch_directories() {
        let parent = tempdir().unwrap();
        let parents = [parent.path().to_owned()];
        let live = ScratchDirectory::create_in_first_usable(&parents, 0).unwrap();
        let abandoned = parent.path().join(format!("{NAME_PREFIX}abandoned"));
        let unrelated = parent.path().join("remap-fuzz-checkout");
        let link = parent.path().join(format!("{NAME_PREFIX}link"));
        fs::create_dir_all(abandoned.join("data")).unwrap();
        fs::create_dir(&unrelated).unwrap();
        std::os::unix::fs::symlink(&unrelated, &link).unwrap();

        let next = ScratchDirectory::create_in_first_usable(&parents, 0).unwrap();
        assert!(!abandoned.exists());
        assert!(live.path().exists() && unrelated.exists() && link.exists());
        let path = next.path().to_owned();
        drop(next);
        assert!(!path.exists());
    }

    #[test]
    fn falls_back_to_the_next_parent() {
        let parent = tempdir().unwrap();
        let parents = [parent.path().join("missing"), parent.path().to_owned()];
        let directory = ScratchDirectory::create_in_first_usable(&parents, 0).unwrap();
        assert_eq!(directory.path().parent(), Some(parent.path()));
    }

    #[test]
    fn rejects_a_file_system_without_enough_free_space() {
        let parent = tempdir().unwrap();
        let result = ScratchDirectory::create_in_first_usable(&[parent.path().into()], u64::MAX);
        let message = format!("{:#}", result.err().unwrap());
        assert!(message.contains("set TMPDIR") && message.contains("MiB free"), "{message}");
    }
}

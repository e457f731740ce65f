//! How a keeper whose agent has died passes to the next agent: a socket in the keeper's folder.
//!
//! Without namespaces a command can reach that socket too, and whoever gets in can run anything. So
//! a caller proves that it can write to the folder. It leaves the hash of a random key there, and
//! sends the key.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::exec::protocol::KeeperSetup;

const SOCKET: &str = "socket";
const KEY_HASH: &str = "key-hash";
const KEY_BYTES: usize = 32;
const KEY_WAIT: Duration = Duration::from_secs(5);
/// A socket's address holds 108 bytes on Linux, and 104 on macOS.
const ADDRESS_BYTES_MAX: usize = 100;

/// The socket on which a keeper waits. Its file exists only for so long.
pub struct AdoptionSocket {
    listener: UnixListener,
    folder: PathBuf,
}

impl AdoptionSocket {
    pub fn open(folder: &Path) -> io::Result<Self> {
        _ = fs::remove_file(folder.join(SOCKET));
        let listener = at_short_address(folder, |address| UnixListener::bind(address))?;
        Ok(Self {
            listener,
            folder: folder.to_owned(),
        })
    }

    /// False once the run's folder has been removed.
    pub fn is_reachable(&self) -> bool {
        self.folder.join(SOCKET).exists()
    }

    /// Takes the next caller. `None` if it is no agent.
    pub fn admit(&self) -> Option<UnixStream> {
        let (mut caller, _) = self.listener.accept().ok()?;
        caller.set_read_timeout(Some(KEY_WAIT)).ok()?;
        let mut key = [0; KEY_BYTES];
        caller.read_exact(&mut key).ok()?;
        let expected = fs::read(self.folder.join(KEY_HASH)).ok()?;
        if expected.as_slice() != blake3::hash(&key).as_bytes().as_slice() {
            return None;
        }
        caller.set_read_timeout(None).ok()?;
        Some(caller)
    }
}

impl AsFd for AdoptionSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for AdoptionSocket {
    fn drop(&mut self) {
        _ = fs::remove_file(self.folder.join(SOCKET));
        _ = fs::remove_file(self.folder.join(KEY_HASH));
    }
}

/// The agent's side. It fails unless a keeper is waiting.
pub fn call_waiting_keeper(setup: &KeeperSetup) -> io::Result<UnixStream> {
    call(&setup.folder)
}

fn call(folder: &Path) -> io::Result<UnixStream> {
    fs::metadata(folder.join(SOCKET))?;
    let mut key = [0; KEY_BYTES];
    File::open("/dev/urandom")?.read_exact(&mut key)?;
    fs::write(folder.join(KEY_HASH), blake3::hash(&key).as_bytes())?;
    let mut socket = at_short_address(folder, |address| UnixStream::connect(address))?;
    socket.write_all(&key)?;
    Ok(socket)
}

/// A folder whose path is too long for an address is reached through a link.
fn at_short_address<T>(folder: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let direct = folder.join(SOCKET);
    if direct.as_os_str().len() <= ADDRESS_BYTES_MAX {
        return work(&direct);
    }
    if cfg!(target_os = "linux") {
        let open = File::open(folder)?;
        let number = open.as_raw_fd();
        return work(Path::new(&format!("/proc/self/fd/{number}/{SOCKET}")));
    }
    let temporary = tempfile::tempdir_in("/tmp")?;
    let link = temporary.path().join("keeper");
    std::os::unix::fs::symlink(folder, &link)?;
    work(&link.join(SOCKET))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holder_of_the_key_gets_in_however_long_the_path() {
        let scratch = tempfile::tempdir().unwrap();
        for name in ["k".to_owned(), "k".repeat(200)] {
            let folder = scratch.path().join(name);
            fs::create_dir(&folder).unwrap();
            assert!(call(&folder).is_err());
            let socket = AdoptionSocket::open(&folder).unwrap();
            let _agent = call(&folder).unwrap();
            assert!(socket.admit().is_some());

            let mut other =
                at_short_address(&folder, |address| UnixStream::connect(address)).unwrap();
            let hash = fs::read(folder.join(KEY_HASH)).unwrap();
            other.write_all(&hash).unwrap();
            assert!(socket.admit().is_none());
            drop(socket);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        }
    }
}

//! Runs our own program in a container, to fetch listeners from its network. The program brings
//! the host's loader and libraries along, so that any image will do.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bollard::Docker;
use bollard::exec::{CreateExecOptions, StartExecResults};
use futures_util::StreamExt;
use tempfile::TempDir;

use super::daemon;
use super::mounts::MountContent;
use crate::exec::container_downloads::{LISTEN_ARGUMENT, receive_listener};

const PROGRAM: &str = "/.codeagent/program";
const LIBRARIES: &str = "/.codeagent/lib";
const SOCKET_FOLDER: &str = "/.codeagent/keeper";
const PATIENCE: Duration = Duration::from_secs(10);

/// What one container needs in order to give up its listeners.
pub struct ListenerSource {
    program: PathBuf,
    /// With the loader. A static program has none.
    libraries: Vec<PathBuf>,
    /// No other container sees it, so none can answer in this one's place.
    socket_folder: TempDir,
}

impl ListenerSource {
    /// Fails on any system but Linux, as only there is our program one that a container can run.
    pub fn new(keeper_folder: &Path) -> Result<Self> {
        let program = fs::read_link("/proc/self/exe")?;
        let mut libraries = mapped_code(&fs::read_to_string("/proc/self/maps")?);
        libraries.retain(|library| *library != program);
        Ok(Self {
            program,
            libraries,
            socket_folder: tempfile::tempdir_in(keeper_folder)?,
        })
    }

    pub fn mounts(&self) -> Vec<(PathBuf, MountContent)> {
        let read_only = |source: &Path| MountContent::ReadOnly(source.to_path_buf());
        let mut mounts = vec![
            (PathBuf::from(PROGRAM), read_only(&self.program)),
            (
                PathBuf::from(SOCKET_FOLDER),
                read_only(self.socket_folder.path()),
            ),
        ];
        for library in &self.libraries {
            let target = format!("{LIBRARIES}/{}", file_name(library));
            mounts.push((PathBuf::from(target), read_only(library)));
        }
        mounts
    }

    /// Call it before any job has run in the container since its start.
    pub async fn fetch(
        &self,
        docker: &Docker,
        container: &str,
        ports: &[u16],
    ) -> Result<Vec<TcpListener>> {
        // A socket's path may have 108 bytes, and the folder's own can be longer.
        let folder = File::open(self.socket_folder.path())?;
        let path = format!("/proc/self/fd/{}/socket", folder.as_raw_fd());
        let socket = UnixListener::bind(&path)?;
        let options = command_options(&self.libraries, ports);
        let started = daemon::start_command(docker, container, options).await;
        if let Ok((_, StartExecResults::Attached { output, .. })) = started {
            // The output ends when the program does. What it sent waits in the socket.
            _ = tokio::time::timeout(PATIENCE, output.count()).await;
        }
        fs::remove_file(&path)?;
        socket.set_nonblocking(true)?;
        let (connection, _) = socket.accept()?;
        connection.set_nonblocking(true)?;
        let mut listeners = Vec::new();
        while let Some(listener) = receive_listener(&connection) {
            listeners.push(listener);
        }
        Ok(listeners)
    }
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The files that `maps`, as in `/proc/self/maps`, shows as executable.
fn mapped_code(maps: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in maps.lines() {
        let rights = line.split(' ').nth(1).unwrap_or_default();
        let Some(start) = line.find('/') else {
            continue;
        };
        let file = PathBuf::from(&line[start..]);
        if rights.contains('x') && !files.contains(&file) {
            files.push(file);
        }
    }
    files
}

fn command_options(libraries: &[PathBuf], ports: &[u16]) -> CreateExecOptions<String> {
    let mut command = Vec::new();
    let mut preloaded = Vec::new();
    for library in libraries {
        let name = file_name(library);
        let path = format!("{LIBRARIES}/{name}");
        if name.starts_with("ld-") {
            command.push(path);
        } else {
            preloaded.push(path);
        }
    }
    command.push(PROGRAM.to_owned());
    command.push(LISTEN_ARGUMENT.to_owned());
    command.push(format!("{SOCKET_FOLDER}/socket"));
    for port in ports {
        command.push(port.to_string());
    }
    CreateExecOptions {
        cmd: Some(command),
        // A search would miss them: `libz.so.1` is only a link to the file that we mount.
        env: Some(vec![format!("LD_PRELOAD={}", preloaded.join(":"))]),
        attach_stdout: Some(true),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_starts_with_the_hosts_loader_unless_it_is_static() {
        let dynamic = "1-2 r--p 0 fe:00 7   /usr/lib/locale/locale-archive\n\
                       2-3 r--p 0 fe:00 8   /my libs/libz.so.1.3\n\
                       3-4 r-xp 1 fe:00 8   /my libs/libz.so.1.3\n\
                       4-5 r-xp 0 fe:00 9   /usr/lib/ld-linux.so.2\n";
        let rest = "/.codeagent/program __listen /.codeagent/keeper/socket 80 3128";
        for (maps, loader, preloaded) in [
            (
                dynamic,
                "/.codeagent/lib/ld-linux.so.2 ",
                "/.codeagent/lib/libz.so.1.3",
            ),
            ("5-6 r-xp 0 00:00 0   [vdso]\n", "", ""),
        ] {
            let options = command_options(&mapped_code(maps), &[80, 3128]);
            assert_eq!(options.cmd.unwrap().join(" "), format!("{loader}{rest}"));
            assert_eq!(options.env.unwrap(), [format!("LD_PRELOAD={preloaded}")]);
        }
    }
}

//! The Linux sandbox's network: nothing but loopback, with chosen ports forwarded to the host.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Result, anyhow};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::processes::unshare;

/// Creates the network's namespace, and returns a file through which a thread can enter it.
pub fn private_network(ports: &[u16]) -> Result<File> {
    // A thread of its own enters the namespace, so that this one stays on the host's network.
    let created = std::thread::scope(|scope| scope.spawn(|| enter_new_network(ports)).join());
    let (network, listeners) = created.map_err(|_| anyhow!("the thread panicked"))??;
    for (listener, port) in listeners.into_iter().zip(ports.to_vec()) {
        std::thread::spawn(move || {
            for inner in listener.incoming().flatten() {
                _ = forward(inner, port);
            }
        });
    }
    Ok(network)
}

/// Listens inside `network`, on those of `ports` that are free.
pub fn listen_in(network: &File, ports: &[u16]) -> Result<Vec<TcpListener>> {
    let listen = || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        let bind = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
        Ok(ports.iter().flat_map(bind).collect())
    };
    let listening = std::thread::scope(|scope| scope.spawn(listen).join());
    listening.map_err(|_| anyhow!("the thread panicked"))?
}

/// Moves this thread to a new network, and listens there on each of `ports`.
fn enter_new_network(ports: &[u16]) -> Result<(File, Vec<TcpListener>)> {
    unshare(UnshareFlags::NEWNET)?;
    bring_loopback_up()?;
    let network = File::open("/proc/thread-self/ns/net")?;
    let mut listeners = Vec::new();
    for port in ports {
        listeners.push(TcpListener::bind((Ipv4Addr::LOCALHOST, *port))?);
    }
    Ok((network, listeners))
}

fn bring_loopback_up() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Joins a connection made in the sandbox to the same port on the host.
fn forward(inner: TcpStream, port: u16) -> io::Result<()> {
    let outer = TcpStream::connect(("localhost", port))?;
    for (mut from, mut to) in [(inner.try_clone()?, outer.try_clone()?), (outer, inner)] {
        to.set_nodelay(true)?;
        std::thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Write);
        });
    }
    Ok(())
}

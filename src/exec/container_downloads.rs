//! How the proxy comes to listen inside a container that has no network. A copy of our program
//! binds the ports in there, and passes the sockets to the keeper.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The first argument that makes our binary call [`pass_listeners`].
pub const LISTEN_ARGUMENT: &str = "__listen";

/// The way out of a container that lacks the whole network.
pub struct ContainerDownloads {
    /// On the container's loopback.
    pub ports: Vec<u16>,
    /// Gets a listener for each port, whenever a container has started.
    pub serve: Box<dyn Fn(TcpListener) + Send>,
}

/// The `main` of the copy in the container. Its arguments are the keeper's socket, and the ports.
pub fn pass_listeners() -> io::Result<()> {
    let mut arguments = std::env::args().skip(2);
    let keeper = UnixStream::connect(arguments.next().unwrap_or_default())?;
    for argument in arguments {
        // One port that cannot be had does not cost the others.
        if let Ok(port) = argument.parse::<u16>()
            && let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        {
            send_listener(&keeper, &listener)?;
        }
    }
    Ok(())
}

fn send_listener(to: &UnixStream, listener: &TcpListener) -> io::Result<()> {
    let descriptors = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    // A descriptor travels only with some data.
    sendmsg(to, &[IoSlice::new(b"x")], &mut control, SendFlags::empty())?;
    Ok(())
}

/// `None` once there are no more.
pub(super) fn receive_listener(from: &UnixStream) -> Option<TcpListener> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0_u8];
    let mut data = [IoSliceMut::new(&mut byte)];
    recvmsg(from, &mut data, &mut control, RecvFlags::empty()).ok()?;
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
        return None;
    };
    let descriptor = descriptors.next()?;
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC).ok()?;
    Some(TcpListener::from(descriptor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listeners_arrive_in_order_after_their_sender_has_gone() {
        let (sender, receiver) = UnixStream::pair().unwrap();
        let mut sent = Vec::new();
        for _ in 0..3 {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            send_listener(&sender, &listener).unwrap();
            sent.push(listener.local_addr().unwrap());
        }
        drop(sender);
        let mut received = Vec::new();
        while let Some(listener) = receive_listener(&receiver) {
            received.push(listener.local_addr().unwrap());
        }
        assert_eq!(received, sent);
    }
}

//! The keeper's connection to its agent, and how that connection ended.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::exec::protocol::{KeeperRequest, KeeperResponse, send};

#[derive(Clone, Copy, PartialEq)]
enum AgentPresence {
    Connected,
    /// It said that it is done, so everything ends.
    HungUp,
    /// It went without a word, so another may take its place.
    Died,
}

/// Dropping it hangs up.
pub struct AgentLink {
    socket: BufReader<UnixStream>,
    presence: AgentPresence,
}

impl AgentLink {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket: BufReader::new(socket),
            presence: AgentPresence::Connected,
        }
    }

    pub fn socket(&self) -> &UnixStream {
        self.socket.get_ref()
    }

    pub fn is_gone(&self) -> bool {
        self.presence != AgentPresence::Connected
    }

    pub fn has_died(&self) -> bool {
        self.presence == AgentPresence::Died
    }

    /// Whether a request has been read from the socket, and not yet taken.
    pub fn has_buffered(&self) -> bool {
        !self.is_gone() && !self.socket.buffer().is_empty()
    }

    /// `None` if the agent has gone.
    pub fn next_request(&mut self) -> Option<KeeperRequest> {
        if self.is_gone() {
            return None;
        }
        let mut line = String::new();
        let request: Option<KeeperRequest> = match self.socket.read_line(&mut line) {
            Ok(_) => serde_json::from_str(&line).ok(),
            Err(_) => None,
        };
        match request {
            Some(KeeperRequest::HangUp) => self.presence = AgentPresence::HungUp,
            Some(request) => return Some(request),
            None => self.presence = AgentPresence::Died,
        }
        None
    }

    pub fn respond(&self, response: &KeeperResponse) -> io::Result<()> {
        send(self.socket(), response)
    }

    /// The line is dropped if the agent is not reading, because a timeout must not wait for it.
    pub fn report_progress(&self, line: String) {
        let mut writable = [PollFd::new(self.socket(), PollFlags::OUT)];
        if poll(&mut writable, Some(&Timespec::default())) == Ok(1) {
            _ = self.respond(&KeeperResponse::Progress(line));
        }
    }
}

impl Drop for AgentLink {
    fn drop(&mut self) {
        _ = self.socket().shutdown(Shutdown::Both);
    }
}

//! The network that a command sees, and the ports that services get on it.

use crate::spawn::{self, Namespaces};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags, SocketType,
};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

/// Below the ephemeral range, so that no outgoing connection can take a port between its lease and its use.
const SERVICE_PORTS: Range<u16> = 20_000..30_000;
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Network<'a> {
    /// A loopback of the command's own.
    Private,
    /// A loopback that several commands share, and nothing else.
    Shared(&'a Loopback),
    Host,
}

/// A private network. It lasts as long as this value or a command in it.
pub struct Loopback(Arc<Namespaces>);

/// A port that is set aside for one service until this value is dropped.
pub struct Port {
    pub number: u16,
    _lease: Option<UnixDatagram>,
}

impl Loopback {
    pub(crate) fn of(namespaces: Namespaces) -> Self {
        Self(Arc::new(namespaces))
    }

    pub(crate) fn namespaces(&self) -> Arc<Namespaces> {
        Arc::clone(&self.0)
    }

    fn socket(&self, family: AddressFamily) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixDatagram::pair()?;
        let mut command = Command::new("/bin/true");
        spawn::enter(&mut command, self.namespaces(), spawn::NetworkChoice::Join);
        spawn::send_new_socket(&mut command, family, theirs.into());
        command.status()?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        let socket = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        socket.ok_or_else(|| io::Error::other("no socket came back from the run's network"))
    }
}

impl Network<'_> {
    /// None of them is among those that are `taken`.
    pub fn lease_ports(self, count: usize, taken: &[u16]) -> io::Result<Vec<Port>> {
        let lease = |number: u16| {
            if !matches!(self, Self::Host) {
                return Some(Port { number, _lease: None });
            }
            // An abstract socket is a lock that every gate on the machine sees, and that dies with its holder.
            let name = net::SocketAddr::from_abstract_name(format!("gate-port-{number}")).ok()?;
            let lease = UnixDatagram::bind_addr(&name).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number))
                .ok()
                .map(|_| Port { number, _lease: Some(lease) })
        };
        let free = SERVICE_PORTS.filter(|number| !taken.contains(number));
        let ports: Vec<Port> = free.filter_map(lease).take(count).collect();
        if ports.len() == count {
            Ok(ports)
        } else {
            Err(io::Error::other("no port is free for a service"))
        }
    }

    /// Connects to `port` on this network's loopback. `None` when nothing listens there.
    pub fn connect(self, port: u16) -> io::Result<Option<TcpStream>> {
        let connect =
            |family: AddressFamily, address: SocketAddr| -> io::Result<Option<TcpStream>> {
                let socket = match self {
                    Self::Private => return Ok(None),
                    Self::Shared(loopback) => loopback.socket(family)?,
                    Self::Host => rustix::net::socket_with(
                        family,
                        SocketType::STREAM,
                        SocketFlags::CLOEXEC,
                        None,
                    )?,
                };
                sockopt::set_socket_timeout(&socket, Timeout::Send, Some(CONNECT_LIMIT))?;
                Ok(rustix::net::connect(&socket, &address).is_ok().then(|| socket.into()))
            };
        // A service that binds "localhost" may get either family, and a machine may have no IPv6.
        let stream = connect(AddressFamily::INET, (Ipv4Addr::LOCALHOST, port).into())?;
        Ok(stream.or_else(|| {
            connect(AddressFamily::INET6, (Ipv6Addr::LOCALHOST, port).into()).ok().flatten()
        }))
    }
}

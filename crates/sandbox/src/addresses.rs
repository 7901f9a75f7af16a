//! Brings a private network's loopback up, with the addresses that make it look like a machine's.
//!
//! A look-up with `AI_ADDRCONFIG` answers only for a family that has an address other than 127.0.0.1 or ::1.

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

const SECOND_IPV4: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const SECOND_IPV6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1);
const LOOPBACK_INDEX: u32 = 1;
/// The length of a netlink message's header. In an answer, the error's number follows it.
const HEADER: usize = 16;

/// The requests for the kernel's routing socket. It is harmless to make them again.
pub(crate) fn requests() -> Vec<u8> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let link = [[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up].concat();
    [
        request(libc::RTM_NEWLINK, libc::NLM_F_ACK, &link),
        address(libc::AF_INET, 8, &SECOND_IPV4.octets()),
        address(libc::AF_INET6, 128, &SECOND_IPV6.octets()),
    ]
    .concat()
}

/// Allocates nothing. Only the first request must succeed: a machine may have no IPv6.
pub(crate) fn send(requests: &[u8]) -> io::Result<()> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    rustix::net::send(&socket, requests, SendFlags::empty())?;
    let mut answer = [0; HEADER + 4];
    rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

fn address(family: i32, prefix_length: u8, octets: &[u8]) -> Vec<u8> {
    let mut body = vec![family as u8, prefix_length, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_HOST];
    body.extend(LOOPBACK_INDEX.to_ne_bytes());
    body.extend((4 + octets.len() as u16).to_ne_bytes());
    body.extend(libc::IFA_LOCAL.to_ne_bytes());
    body.extend(octets);
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &body)
}

fn request(kind: u16, flags: i32, body: &[u8]) -> Vec<u8> {
    let mut message = Vec::from(((HEADER + body.len()) as u32).to_ne_bytes());
    message.extend(kind.to_ne_bytes());
    message.extend(((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
    message.resize(HEADER, 0);
    message.extend(body);
    message
}

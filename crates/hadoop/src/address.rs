use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// Where a service listens. The host is looked up anew for each connection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Address {
    /// Parses `host`, `host:port` or `[ipv6]:port`.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
            _ => (text, default_port),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().is_ok().then_some(ip)?,
            None => (!host.is_empty() && host.chars().all(is_name)).then_some(host)?,
        };
        Some(Self { host: host.to_owned(), port })
    }

    /// Whether the host can only mean this machine.
    pub fn is_loopback(&self) -> bool {
        let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse().is_ok_and(is_local)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional_and_the_host_must_be_one() {
        let parse = |text| Address::parse(text, 8032).map(|address| address.to_string());
        assert_eq!(parse("rm-1.example").as_deref(), Some("rm-1.example:8032"));
        assert_eq!(parse("rm:1").as_deref(), Some("rm:1"));
        assert_eq!(parse("[::1]").as_deref(), Some("[::1]:8032"));
        assert_eq!(parse("[::1]:2").as_deref(), Some("[::1]:2"));
        for text in ["", ":1", "rm:", "rm:65536", "${rm}:8032", "http://rm:1", "::1"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

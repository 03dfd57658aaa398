//! Which addresses `fetch_url` may connect to: public ones, and the hosts in `ERRAND_FETCH_ALLOW`.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::{Host, Url};

use crate::{
    config::Config,
    net::HttpClient,
    tools::{ToolError, outbound},
};

const NOT_PUBLIC: &str = "it is not a public address, and ERRAND_FETCH_ALLOW does not list it";

pub struct AddressGuard {
    /// A host with no port is allowed on any.
    allowed: Vec<(Host, Option<u16>)>,
    proxied: bool,
    shared: HttpClient,
    /// Connects to the very addresses that it checked, so that a name cannot change its answer in between.
    public_only: HttpClient,
}

impl AddressGuard {
    pub fn new(Config { tools, network, .. }: &Config, shared: &HttpClient) -> Self {
        let public_only = HttpClient::with(network, |builder| outbound::compressed(builder).dns_resolver(PublicOnly));
        let (allowed, proxied) = (tools.fetch_allow.clone(), network.proxy.is_some());
        Self { allowed, proxied, shared: shared.clone(), public_only }
    }

    /// The client that may request `url`.
    pub async fn admit(&self, url: &Url) -> Result<&Client, ToolError> {
        let refuse = |why: &str| ToolError::Failed(format!("{} was not fetched: {why}.", url.authority()));
        let host = url.host().ok_or_else(|| refuse("it has no host"))?.to_owned();
        let is_port = |port: &Option<u16>| port.is_none() || *port == url.port_or_known_default();
        let client = match host {
            _ if self.allowed.iter().any(|(allowed, port)| *allowed == host && is_port(port)) => &self.shared,
            Host::Ipv4(ip) if is_public(ip.into()) => &self.shared,
            Host::Ipv6(ip) if is_public(ip.into()) => &self.shared,
            Host::Ipv4(_) | Host::Ipv6(_) => return Err(refuse(NOT_PUBLIC)),
            // A proxy looks names up itself, so the check has to come first.
            Host::Domain(name) if self.proxied => {
                public_addresses(&name).await.map_err(|error| refuse(&error.to_string()))?;
                &self.shared
            }
            Host::Domain(_) => &self.public_only,
        };
        outbound::client(client).await
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(public_addresses(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

async fn public_addresses(name: &str) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = tokio::net::lookup_host((name, 0)).await?.collect();
    let are_public = addresses.iter().all(|address| is_public(address.ip()));
    are_public.then_some(addresses).ok_or_else(|| io::Error::other(NOT_PUBLIC))
}

/// Follows IANA's registries of special-purpose addresses.
fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => is_public_v4(ip),
        IpAddr::V6(ip) => is_public_v6(ip),
    }
}

fn is_public_v4(ip: Ipv4Addr) -> bool {
    let special = matches!(
        ip.octets(),
        [0 | 224.., ..] // this network; multicast, reserved and broadcast
            | [100, 64..=127, ..] // carrier-grade NAT
            | [192, 0, 0, _] // protocol assignments
            | [192, 88, 99, _] // 6to4 relays
            | [198, 18 | 19, ..] // benchmarking
            | [168, 63, 129, 16] // Azure's host agent
    );
    !(special || ip.is_private() || ip.is_loopback() || ip.is_link_local() || ip.is_documentation())
}

fn is_public_v6(ip: Ipv6Addr) -> bool {
    match ip.segments() {
        // NAT64 reaches the IPv4 address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from_bits(ip.to_bits() as u32)),
        // Protocol assignments such as Teredo, documentation, and 6to4.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_unicast_is_public() {
        let special = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.9.9.9 169.254.1.1 172.16.0.1 172.31.255.255 \
            192.0.0.8 192.0.2.1 192.168.0.1 198.19.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 \
            ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: fd00::1 fe80::1 ff02::1";
        for ip in special.split_whitespace() {
            assert!(!is_public(ip.parse().unwrap()), "{ip}");
        }
        let public = "11.0.0.1 100.128.0.1 172.32.0.1 223.0.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2001:200::1 2a00::1";
        for ip in public.split_whitespace() {
            assert!(is_public(ip.parse().unwrap()), "{ip}");
        }
    }
}

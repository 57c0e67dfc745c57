//! The HTTP client under every cloud store and web source: its time-outs, and where it will not go.
//!
//! A cloud machine hands its credentials to whoever asks at a metadata address. Unless the machine's identity was
//! asked for, no request goes to one, whether it is written out, hidden behind a name, or reached by a redirect.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, Proxy, Response};
use url::{Host, Url};

use super::settings::{MACHINE_IDENTITY, Settings, flag, invalid_value};
use crate::error::{Error, Result, SqlState};

/// The options that every kind of connection has.
pub const OPTIONS: [&str; 6] =
    ["allow_http", "allow_invalid_certificates", "connect_timeout", "proxy_url", "timeout", "user_agent"];

/// How often a request is repeated after a failure that may pass.
pub const RETRIES: usize = 4;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// It limits silence and not the whole transfer, which takes as long as the query that consumes it.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

const METADATA_HOSTS: [&str; 4] = ["metadata", "metadata.goog", "metadata.google.internal", "instance-data"];
/// Those outside the link-local range: Azure's, Alibaba's and Oracle's.
const METADATA_IPV4: [[u8; 4]; 3] = [[168, 63, 129, 16], [100, 100, 100, 200], [192, 0, 0, 192]];

/// It follows no redirect by itself.
#[derive(Clone, Debug)]
pub struct Transport {
    client: Client,
    is_guarded: bool,
}

impl Transport {
    pub fn new(settings: &Settings) -> Result<Self> {
        let duration = |key: &str, default: Duration| match settings.get(key) {
            Some(text) => humantime::parse_duration(text).map_err(|_| invalid_value(key, "a time such as '30s'")),
            None => Ok(default),
        };
        let is_guarded = flag(settings, MACHINE_IDENTITY)? != Some(true);
        let user_agent = settings.get("user_agent").map(String::as_str);
        let mut builder = Client::builder()
            .user_agent(user_agent.unwrap_or(concat!("lakewire/", env!("CARGO_PKG_VERSION"))))
            .connect_timeout(duration("connect_timeout", CONNECT_TIMEOUT)?)
            .read_timeout(duration("timeout", READ_TIMEOUT)?)
            .https_only(flag(settings, "allow_http")? == Some(false))
            .danger_accept_invalid_certs(flag(settings, "allow_invalid_certificates")? == Some(true))
            // Parallel reads go faster over a connection each.
            .http1_only()
            .redirect(Policy::none());
        if let Some(url) = settings.get("proxy_url") {
            builder = builder.proxy(Proxy::all(url.as_str()).map_err(|_| invalid_value("proxy_url", "a URL"))?);
        }
        if is_guarded {
            builder = builder.dns_resolver(Arc::new(GuardedResolver));
        }
        Ok(Self { client: builder.build().map_err(failure)?, is_guarded })
    }

    pub async fn get(&self, url: &Url, headers: HeaderMap) -> Result<Response> {
        self.admit(url)?;
        self.client.get(url.clone()).headers(headers).send().await.map_err(failure)
    }

    pub async fn post_json(&self, url: &Url, body: String, timeout: Duration) -> Result<Response> {
        self.admit(url)?;
        let request = self.client.post(url.clone()).header("content-type", "application/json");
        request.body(body).timeout(timeout).send().await.map_err(failure)
    }

    /// Where a redirect leads, if anywhere.
    pub fn redirected(&self, from: &Url, target: &str) -> Result<Option<Url>> {
        from.join(target).ok().map(|url| self.admit(&url).map(|()| url)).transpose()
    }

    fn admit(&self, url: &Url) -> Result<()> {
        if self.is_guarded { refuse_metadata(url) } else { Ok(()) }
    }
}

pub fn refuse_metadata(url: &Url) -> Result<()> {
    if is_metadata_url(url) { Err(refusal(url.host_str().unwrap_or_default())) } else { Ok(()) }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url =
            Url::parse(&request.uri().to_string()).map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        self.admit(&url).map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        HttpService::call(&self.client, request).await
    }
}

/// The addresses that it checks are the ones that are dialled, so a name cannot change its answer in between.
struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(look_up(name.as_str().to_owned()))
    }
}

async fn look_up(host: String) -> Result<Addrs, Box<dyn std::error::Error + Send + Sync>> {
    let found: Vec<SocketAddr> = tokio::net::lookup_host((host.as_str(), 0_u16)).await?.collect();
    if found.iter().any(|address| is_metadata_ip(address.ip())) {
        return Err(refusal(&host).into());
    }
    Ok(Box::new(found.into_iter()))
}

/// What to dial for a protocol other than HTTP, under the same rule.
pub async fn permitted_addresses(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = look_up(host.to_owned()).await.map_err(|error| match error.downcast::<Error>() {
        Ok(refusal) => *refusal,
        Err(other) => Error::new(SqlState::IO_ERROR, other.to_string()),
    })?;
    Ok(found.map(|address| SocketAddr::new(address.ip(), port)).collect())
}

fn is_metadata_url(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => METADATA_HOSTS.contains(&name.trim_end_matches('.')),
        Some(Host::Ipv4(ip)) => is_metadata_ip(ip.into()),
        Some(Host::Ipv6(ip)) => is_metadata_ip(ip.into()),
        None => false,
    }
}

fn is_metadata_ip(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || METADATA_IPV4.contains(&ip.octets()),
        IpAddr::V6(ip) => match ip.segments() {
            // Amazon's and Google's.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => true,
            // NAT64 carries an IPv4 address in the last 32 bits.
            [0x64, 0xff9b, ..] => is_metadata_ip(IpAddr::V4((ip.to_bits() as u32).into())),
            _ => ip.is_unicast_link_local(),
        },
    }
}

fn refusal(host: &str) -> Error {
    Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("\"{host}\" is a link-local or cloud metadata address"))
        .detail("Such addresses give out the machine's own credentials, so they are never read.")
}

/// The innermost error. The outer ones add little but the URL, which may hold a secret.
pub fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

pub fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = root_cause(&error);
    match cause.downcast_ref::<Error>() {
        Some(refusal) => refusal.clone(),
        None if error.is_builder() => Error::new(SqlState::INVALID_PARAMETER_VALUE, cause.to_string()),
        None if error.is_timeout() => Error::new(SqlState::IO_ERROR, "the server did not answer in time")
            .hint("A connection's options timeout and connect_timeout allow longer, as in timeout = '5min'."),
        None => Error::new(SqlState::IO_ERROR, cause.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_cannot_lead_to_a_metadata_address() {
        let (transport, from) =
            (Transport::new(&Settings::default()).unwrap(), Url::parse("http://example.com/a").unwrap());
        for target in
            ["http://169.254.169.254/", "//169.254.169.254/b", "https://metadata.google.internal/", "//[fe80::1]"]
        {
            let refusal = transport.redirected(&from, target).unwrap_err();
            assert_eq!(*refusal.code(), SqlState::INSUFFICIENT_PRIVILEGE, "{target}");
        }
        let next = transport.redirected(&from, "/169.254.169.254").unwrap().unwrap();
        assert_eq!(next.as_str(), "http://example.com/169.254.169.254");
    }

    /// An address that is written out is only parsed, so nothing is contacted.
    #[tokio::test]
    async fn no_other_protocol_is_given_a_metadata_address() {
        let refusal = permitted_addresses("169.254.0.1", 5432).await.unwrap_err();
        assert_eq!(*refusal.code(), SqlState::INSUFFICIENT_PRIVILEGE);
        assert_eq!(permitted_addresses("127.0.0.1", 5432).await.unwrap(), [SocketAddr::from(([127, 0, 0, 1], 5432))]);
    }

    #[test]
    fn metadata_addresses_are_known_in_every_spelling() {
        let is_refused = |host: &str| is_metadata_url(&Url::parse(&format!("http://{host}/")).unwrap());
        for host in [
            "169.254.169.254",
            "169.254.170.2:80",
            "2852039166",
            "0xa9.0xfe.0xa9.0xfe",
            "168.63.129.16",
            "100.100.100.200",
            "[::ffff:169.254.169.254]",
            "[64:ff9b::a9fe:a9fe]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "example.com@Metadata.Google.Internal.",
        ] {
            assert!(is_refused(host), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.1", "169.255.0.1", "[::1]", "[64:ff9b::a00:1]", "metadata.example.com"] {
            assert!(!is_refused(host), "{host}");
        }
    }
}

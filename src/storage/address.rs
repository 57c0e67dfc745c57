//! Tells local paths, web addresses and addresses in a cloud store apart, and takes the last kind to pieces.
//!
//! Whatever is shown of an address has lost its query string and its password.

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::{Error, Result, SqlState};

/// An account's credentials may go to a host under these, and to no host that only looks like one.
const AZURE_DOMAINS: [&str; 4] =
    ["core.windows.net", "fabric.microsoft.com", "core.usgovcloudapi.net", "core.chinacloudapi.cn"];

pub enum Place {
    Local,
    Web(Url),
    Cloud(Address),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Azure,
    S3,
    Google,
}

#[derive(Clone)]
pub struct Address {
    pub provider: Provider,
    /// `az://` names none, and leaves it to a connection.
    pub account: Option<Account>,
    /// Or container. It is empty in a connection that is for all of them.
    pub bucket: String,
    /// An object's name, a prefix or a glob.
    pub key: String,
    /// The query string of an Azure `https://` address.
    pub sas: Option<String>,
    /// The address as it was written, up to the end of the bucket.
    pub origin: String,
}

#[derive(Clone, PartialEq)]
pub struct Account {
    pub name: String,
    pub domain: &'static str,
}

impl Place {
    pub fn of(path: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(path) else { return Ok(Self::Local) };
        let provider = match scheme.as_str() {
            "http" | "https" => return Self::of_url(path),
            "az" | "azure" | "abfs" | "abfss" => Provider::Azure,
            "s3" | "s3a" => Provider::S3,
            "gs" => Provider::Google,
            _ => {
                return Err(Error::unsupported(format_args!("a path that starts with \"{scheme}://\""))
                    .hint("Use https://, az://, abfss://, s3:// or gs://, or a path from the --files folder."));
            }
        };
        if redact(path) != format!("{scheme}://{rest}") {
            return Err(holds_secret(path));
        }
        // As in the stores' own tools, the key is taken letter for letter.
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, account) = match authority.split_once('@') {
            Some((container, host)) if provider == Provider::Azure => {
                (container, Some(Account::at(host).ok_or_else(|| invalid(path))?))
            }
            _ => (authority, None),
        };
        let origin = format!("{scheme}://{authority}");
        Address { provider, account, bucket: bucket.into(), key: key.into(), sas: None, origin }.checked(path)
    }

    fn of_url(path: &str) -> Result<Self> {
        let url = parse_url(path)?;
        let Some(account) = url.host_str().and_then(Account::at) else { return Ok(Self::Web(url)) };
        let decoded = percent_decode_str(url.path().trim_start_matches('/')).decode_utf8_lossy();
        let (bucket, key) = decoded.split_once('/').unwrap_or((&*decoded, ""));
        let address = Address {
            provider: Provider::Azure,
            account: Some(account),
            bucket: bucket.into(),
            key: key.into(),
            sas: url.query().map(String::from),
            origin: format!("{}/{bucket}", url.origin().ascii_serialization()),
        };
        address.checked(path)
    }
}

impl Account {
    fn at(host: &str) -> Option<Self> {
        let host = host.to_ascii_lowercase();
        let (name, service) = host.split_once('.')?;
        let domain = service.strip_prefix("blob.").or_else(|| service.strip_prefix("dfs."))?;
        let domain = AZURE_DOMAINS.into_iter().find(|known| *known == domain)?;
        is_name(name).then(|| Self { name: name.into(), domain })
    }
}

impl Address {
    fn checked(self, written: &str) -> Result<Place> {
        let is_valid = is_name(&self.bucket) && (self.key.is_empty() || !self.bucket.is_empty());
        if is_valid && Path::parse(&self.key).is_ok() { Ok(Place::Cloud(self)) } else { Err(invalid(written)) }
    }

    pub fn path(&self) -> Path {
        Path::parse(&self.key).unwrap_or_default()
    }

    /// Whether `other` is this place or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        self.shares_bucket(other) && other.path().prefix_matches(&self.path())
    }

    /// An account that either leaves open fits any.
    pub fn shares_bucket(&self, other: &Self) -> bool {
        self.provider == other.provider
            && (self.account.is_none() || other.account.is_none() || self.account == other.account)
            && (self.bucket.is_empty() || self.bucket == other.bucket)
    }

    /// The bucket's address in the spelling that Delta readers know, where all of a URL's path is the key.
    pub fn canonical_origin(&self) -> String {
        let bucket = &self.bucket;
        match (self.provider, &self.account) {
            (Provider::Azure, Some(Account { name, domain })) => format!("abfss://{bucket}@{name}.dfs.{domain}"),
            (Provider::Azure, None) => format!("az://{bucket}"),
            (Provider::S3, _) => format!("s3://{bucket}"),
            (Provider::Google, _) => format!("gs://{bucket}"),
        }
    }

    /// The URL of a folder in the same bucket. It ends in `/`.
    pub fn url_of(&self, folder: &Path) -> Result<Url> {
        let mut url = Url::parse(&self.canonical_origin())
            .ok()
            .filter(|_| !self.bucket.is_empty())
            .ok_or_else(|| invalid(&self.origin))?;
        url.set_path("/");
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(folder.parts()).push("");
        }
        Ok(url)
    }
}

/// A path as it may be shown: without a query string, a user or a password.
pub fn redact(path: &str) -> String {
    let Some((scheme, mut rest)) = split_scheme(path) else { return path.to_owned() };
    let is_web = scheme.starts_with("http");
    // Elsewhere `?` may be a wildcard, and `@` may follow a container.
    if let Some((before, query)) = rest.split_once('?')
        && (is_web || ["sig=", "signature="].iter().any(|key| query.to_ascii_lowercase().contains(key)))
    {
        rest = before;
    }
    let authority = rest.split('/').next().unwrap_or_default();
    let login = if is_web { authority.rfind('@') } else { rest.rfind('@').filter(|_| authority.contains(':')) };
    format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
}

/// Text that does not parse cannot be rid of its secrets, so the error does not repeat it.
pub fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| Error::new(SqlState::INVALID_NAME, format!("invalid address: {error}")))
}

pub fn holds_secret(path: &str) -> Error {
    Error::new(SqlState::INVALID_NAME, format!("address \"{}\" must not hold credentials", redact(path)))
        .hint("Give them as options of CREATE CONNECTION, which never shows them again.")
}

fn split_scheme(path: &str) -> Option<(String, &str)> {
    let (scheme, rest) = path.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))?;
    Some((scheme.trim_start().to_ascii_lowercase(), rest))
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte))
}

fn invalid(path: &str) -> Error {
    Error::new(SqlState::INVALID_NAME, format!("invalid address \"{}\"", redact(path))).hint(
        "Write it as s3://bucket/path, gs://bucket/path, az://container/path or \
         abfss://container@account.dfs.core.windows.net/path, with no \"..\" or \"//\" in the path.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cloud(path: &str) -> Address {
        match Place::of(path) {
            Ok(Place::Cloud(address)) => address,
            _ => panic!("{path} is not in a cloud store"),
        }
    }

    #[test]
    fn the_spellings_of_an_azure_folder_agree() {
        for path in [
            "abfss://data@acme.dfs.core.windows.net/raw files",
            "https://acme.blob.core.windows.net/data/raw%20files/?sig=x",
            "https://acme.dfs.core.windows.net/data/raw files",
        ] {
            let address = cloud(path);
            let url = address.url_of(&address.path()).unwrap();
            assert_eq!(url.as_str(), "abfss://data@acme.dfs.core.windows.net/raw%20files/");
        }
        assert!(matches!(Place::of("https://acme.blob.core.windows.net.example.com/data"), Ok(Place::Web(_))));
    }

    #[test]
    fn a_prefix_ends_at_a_slash() {
        let file = cloud("s3://data/sales/2024.csv");
        for (prefix, expected) in
            [("s3://", true), ("s3://data/sales/", true), ("s3://data/sale", false), ("s3://dat", false)]
        {
            assert_eq!(cloud(prefix).contains(&file), expected, "{prefix}");
        }
        assert!(!cloud("gs://data").contains(&file));
    }

    #[test]
    fn secrets_are_left_out() {
        for (path, shown) in [
            ("https://me:secret@example.com:8443/a@b.csv?key=secret", "https://example.com:8443/a@b.csv"),
            ("s3://id:sec/ret@bucket/a.csv", "s3://bucket/a.csv"),
            ("az://data/a.csv?sv=1&sig=secret", "az://data/a.csv"),
            ("s3://bucket/year=202?/month=*/a@b", "s3://bucket/year=202?/month=*/a@b"),
        ] {
            assert_eq!(redact(path), shown);
        }
    }
}

//! Fetches a web address into a scratch file, which readers then treat as any other.
//!
//! So a server needs neither ranges nor a length, and no row is read from a file that did not arrive whole.
//! A digest tells whether the content has changed, and an ETag spares fetching it again when it has not.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use percent_encoding::percent_decode_str;
use quick_cache::sync::Cache;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, BufWriter};
use url::Url;

use super::address::redact;
use super::listing::{Listed, Listing, revision};
use super::local::{LocalStore, object_meta};
use super::location::{Location, object_path};
use super::settings::{Access, HEADER_PREFIX, QUERY, Settings, invalid_value};
use super::transport::{RETRIES, Transport, failure};
use crate::error::{Error, Result, SqlState};

const MAX_REDIRECTS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const WRITE_BYTES: usize = 1 << 20;

/// How many clients and downloads are kept for next time, and the largest download that is.
const KEPT: usize = 32;
const MAX_KEPT_BYTES: u64 = 256 << 20;

pub struct Web {
    scratch: PathBuf,
    transports: Cache<Settings, Transport>,
    downloads: Cache<(Url, Settings), Download>,
}

/// The file goes when neither the cache nor a query holds its location.
#[derive(Clone)]
struct Download {
    location: Location,
    meta: ObjectMeta,
    revision: i64,
    /// The ETag, and the address that gave it.
    tag: Option<(Url, HeaderValue)>,
}

impl Web {
    pub fn new(scratch: PathBuf) -> Self {
        Self { scratch, transports: Cache::new(KEPT), downloads: Cache::new(KEPT) }
    }

    pub async fn list(&self, url: &Url, access: &Access) -> Result<Listing> {
        let name = redact(url.as_str());
        let fetched = self.fetch(url, access).await;
        let Download { location, meta, revision, .. } =
            fetched.map_err(|error| error.within(format_args!("could not read \"{name}\"")))?;
        let relative = meta.location.filename().unwrap_or_default().to_owned();
        let file = Listed { meta, relative, name, partitions: Vec::new(), revision };
        Ok(Listing { location, files: vec![file], is_folder: false, is_delta_table: false })
    }

    async fn fetch(&self, url: &Url, access: &Access) -> Result<Download> {
        let key = (url.clone(), access.settings.clone());
        let known = self.downloads.get(&key);
        let mut retries = 0;
        let download = loop {
            match self.fetch_once(url, access, known.as_ref()).await {
                // Any other failure would only happen again.
                Err(error) if *error.code() == SqlState::IO_ERROR && retries < RETRIES => {
                    tokio::time::sleep(FIRST_PAUSE * (1_u32 << retries)).await;
                    retries += 1;
                }
                outcome => break outcome?,
            }
        };
        if download.tag.is_some() && download.meta.size <= MAX_KEPT_BYTES {
            self.downloads.insert(key, download.clone());
        }
        Ok(download)
    }

    async fn fetch_once(&self, start: &Url, access: &Access, known: Option<&Download>) -> Result<Download> {
        let transport = self.transports.get_or_insert_with(&access.settings, || Transport::new(&access.settings))?;
        let (mut url, mut credentials) = (with_query(start, &access.settings), headers(&access.settings)?);
        for _ in 0..=MAX_REDIRECTS {
            let tag = known.and_then(|known| known.tag.as_ref()).filter(|(tagged, _)| *tagged == url);
            let mut headers = credentials.clone();
            if let Some((_, tag)) = tag {
                headers.insert(header::IF_NONE_MATCH, tag.clone());
            }
            let response = transport.get(&url, headers).await?;
            let status = response.status();
            if status == StatusCode::OK {
                return self.save(start, url, response).await;
            }
            if let Some(known) = known.filter(|_| tag.is_some() && status == StatusCode::NOT_MODIFIED) {
                return Ok(known.clone());
            }
            let target = text_of(&response, header::LOCATION).filter(|_| status.is_redirection());
            let next = target.map(|target| transport.redirected(&url, target)).transpose()?;
            url = next.flatten().ok_or_else(|| refused(status, access))?;
            if url.origin() != start.origin() {
                credentials.clear();
            }
        }
        Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("it redirects more than {MAX_REDIRECTS} times"))
            .hint("It may want a browser's login. Use the address of the file itself."))
    }

    async fn save(&self, start: &Url, url: Url, mut response: Response) -> Result<Download> {
        let folder = TempDir::with_prefix_in("download-", &self.scratch)?;
        let real_folder = folder.path().canonicalize()?;
        let path = real_folder.join(file_name(start, &url, text_of(&response, header::CONTENT_ENCODING)));
        let mut file = BufWriter::with_capacity(WRITE_BYTES, tokio::fs::File::create(&path).await?);
        let (mut digest, mut received) = (Sha256::new(), 0_usize);
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| failure(error).within(format_args!("the download was cut short after {received} bytes")))?
        {
            digest.update(&chunk);
            file.write_all(&chunk).await?;
            received += chunk.len();
        }
        file.flush().await?;

        let mut beginning = Vec::new();
        std::fs::File::open(&path)?.take(1024).read_to_end(&mut beginning)?;
        if is_page(&beginning, text_of(&response, header::CONTENT_TYPE)) {
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, "it is an HTML page, and not a data file")
                .hint(page_hint(start)));
        }
        let modified = text_of(&response, header::LAST_MODIFIED)
            .and_then(|text| DateTime::parse_from_rfc2822(text).ok())
            .map_or(DateTime::<Utc>::UNIX_EPOCH, |time| time.to_utc());
        Ok(Download {
            meta: ObjectMeta { last_modified: modified, ..object_meta(object_path(&path)?, &path.metadata()?) },
            location: Location::in_store(LocalStore::keeping(folder), &real_folder)?,
            revision: revision(digest),
            tag: response.headers().get(header::ETAG).map(|tag| (url, tag.clone())),
        })
    }
}

fn with_query(url: &Url, settings: &Settings) -> Url {
    let mut full = url.clone();
    if let Some(added) = settings.get(QUERY) {
        let parts: Vec<&str> = url.query().into_iter().chain([added.trim_start_matches('?')]).collect();
        full.set_query(Some(&parts.join("&")));
    }
    full
}

fn headers(settings: &Settings) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (key, value) in settings {
        let Some(name) = key.strip_prefix(HEADER_PREFIX) else { continue };
        let invalid = || invalid_value(key, "an HTTP header, on one line");
        let name = HeaderName::from_bytes(name.replace('_', "-").as_bytes()).map_err(|_| invalid())?;
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn text_of(response: &Response, name: HeaderName) -> Option<&str> {
    std::str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

fn refused(status: StatusCode, access: &Access) -> Error {
    let message = format!("the server answered {status}");
    match status.as_u16() {
        401 | 403 => Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).hint(&access.advice),
        404 | 410 => Error::new(SqlState::UNDEFINED_FILE, message)
            .hint("Check the address. Some servers also answer so when a private file is asked for without a login."),
        408 | 429 | 500..=599 => Error::new(SqlState::IO_ERROR, message).hint("Try again later."),
        _ => Error::new(SqlState::SYSTEM_ERROR, message),
    }
}

/// Readers tell compression from the extension, which either the first or the last address may have.
fn file_name(start: &Url, last: &Url, encoding: Option<&str>) -> String {
    let name_in = |url: &Url| {
        let name = percent_decode_str(url.path().rsplit('/').next()?).decode_utf8().ok()?;
        let is_usable = name.len() <= 200 && !name.contains(|c: char| c == '/' || c.is_control());
        (is_usable && name.trim_matches('.').contains('.')).then(|| name.into_owned())
    };
    let name = name_in(last).or_else(|| name_in(start)).unwrap_or_else(|| "download".to_owned());
    if encoding == Some("gzip") && !name.to_ascii_lowercase().ends_with(".gz") { format!("{name}.gz") } else { name }
}

/// The type alone proves nothing: many scripts send their CSV as `text/html`.
fn is_page(beginning: &[u8], content_type: Option<&str>) -> bool {
    let text = String::from_utf8_lossy(beginning).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with("<!doctype html")
        || text.starts_with("<html")
        || (text.starts_with('<') && content_type.is_some_and(|kind| kind.contains("html")))
}

fn page_hint(url: &Url) -> String {
    let parts: Vec<&str> = url.path().splitn(5, '/').collect();
    match (url.host_str(), parts.as_slice()) {
        (Some("github.com" | "www.github.com"), ["", owner, repository, "blob", file]) => {
            format!("The file itself is at https://raw.githubusercontent.com/{owner}/{repository}/{file}")
        }
        _ => {
            "Use the address that the page's download link has. A login page means that credentials are needed.".into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_github_page_leads_to_its_raw_file() {
        let hint = page_hint(&Url::parse("https://github.com/acme/data/blob/main/sales/2024.csv?plain=1").unwrap());
        assert!(hint.ends_with(" https://raw.githubusercontent.com/acme/data/main/sales/2024.csv"), "{hint}");
    }
}

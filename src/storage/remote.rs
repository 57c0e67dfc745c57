//! Stands in front of a cloud store, and makes up for three things.
//!
//! Its errors quote URLs and replies that can hold secrets, so they are worded anew. A look-alike may ignore the
//! condition on which every commit rests, so that is tried before the first. And an object's time is finer in a
//! listing than in a header, so it is cut to seconds.

use std::fmt;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use chrono::SubsecRound;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error as StoreError, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use regex::Regex;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::transport::root_cause;
use crate::error::{Error, SqlState};

/// The parts of a reply that are safe to repeat: its status, and the store's or the login service's word for it.
static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"status code: (\d{3}[A-Za-z ]*)"));
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:<Code>|"error": ?")([A-Za-z_.]+)"#));

pub struct RemoteStore {
    inner: Arc<dyn ObjectStore>,
    bucket: Arc<Bucket>,
    is_conditional: OnceCell<()>,
}

struct Bucket {
    origin: String,
    advice: String,
}

impl RemoteStore {
    pub fn new(inner: Arc<dyn ObjectStore>, origin: String, advice: String) -> Self {
        Self { inner, bucket: Arc::new(Bucket { origin, advice }), is_conditional: OnceCell::new() }
    }

    /// Words the errors about `path`.
    fn explainer(&self, path: Option<&Path>) -> impl Fn(StoreError) -> StoreError + Send + use<> {
        let (bucket, path) = (self.bucket.clone(), path.cloned().unwrap_or_default());
        move |error| bucket.explain(&path, &error)
    }

    /// Creates an empty object twice, in the folder where the credentials are about to write.
    async fn probe(&self, beside: &Path) -> Result<()> {
        let probe = beside.parent().unwrap_or_default().join(format!(".{}.tmp", Uuid::new_v4()));
        let create = || self.inner.put_opts(&probe, PutPayload::new(), PutMode::Create.into());
        let is_taken =
            |error: &StoreError| matches!(error, StoreError::AlreadyExists { .. } | StoreError::Precondition { .. });
        // A retry may meet its own first attempt.
        if let Err(error) = create().await
            && !is_taken(&error)
        {
            return Err(self.bucket.explain(beside, &error));
        }
        let second = create().await;
        if let Err(error) = self.delete(&probe).await {
            tracing::warn!(%error, "an empty test object is left behind");
        }
        match second {
            Err(error) if is_taken(&error) => Ok(()),
            Err(error) => Err(self.bucket.explain(beside, &error)),
            Ok(_) => {
                let message = format!("the store at \"{}\" ignores conditional writes", self.bucket.origin);
                let error = Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                    .detail("Two writers could overwrite each other's commits.")
                    .hint("Use a store, or a version of it, that honours \"If-None-Match: *\".");
                Err(StoreError::Generic { store: "remote", source: Box::new(error) })
            }
        }
    }
}

impl Bucket {
    /// Keeps the kind of error that callers act on, and carries our own inside it.
    fn explain(&self, path: &Path, error: &StoreError) -> StoreError {
        let cause = root_cause(error).to_string();
        let found = |pattern: &Regex| pattern.captures(&cause).map(|found| found[1].trim().to_owned());
        let (status, path) = (found(&STATUS), format!("{}/{path}", self.origin));
        let state = match (error, status.as_ref().and_then(|status| status.get(..3))) {
            (StoreError::NotFound { .. }, _) | (_, Some("404")) => SqlState::UNDEFINED_FILE,
            (_, Some("401" | "403")) => SqlState::INSUFFICIENT_PRIVILEGE,
            _ => SqlState::IO_ERROR,
        };
        let reason = match (status, found(&CODE)) {
            (Some(status), Some(code)) => format!("the store answered {status} ({code})"),
            (Some(answer), None) | (None, Some(answer)) => format!("the store answered {answer}"),
            (None, None) => cause.split('?').next().unwrap_or_default().to_owned(),
        };
        let is_denied = state == SqlState::INSUFFICIENT_PRIVILEGE;
        let source = Box::new(Error::new(state, format!("could not access \"{path}\": {reason}")).hint(&self.advice));
        match error {
            StoreError::NotFound { .. } => StoreError::NotFound { path, source },
            StoreError::AlreadyExists { .. } => StoreError::AlreadyExists { path, source },
            StoreError::Precondition { .. } => StoreError::Precondition { path, source },
            StoreError::NotModified { .. } => StoreError::NotModified { path, source },
            _ if is_denied => StoreError::PermissionDenied { path, source },
            _ => StoreError::Generic { store: "remote", source },
        }
    }
}

#[async_trait]
impl ObjectStore for RemoteStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if matches!(options.mode, PutMode::Create) {
            self.is_conditional.get_or_try_init(|| self.probe(location)).await?;
        }
        self.inner.put_opts(location, payload, options).await.map_err(self.explainer(Some(location)))
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let inner = self.inner.put_multipart_opts(location, options).await.map_err(self.explainer(Some(location)))?;
        Ok(Box::new(Upload { inner, bucket: self.bucket.clone(), path: location.clone() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let found = self.inner.get_opts(location, options).await.map_err(self.explainer(Some(location)))?;
        let (meta, range, attributes) = (in_seconds(found.meta.clone()), found.range.clone(), found.attributes.clone());
        let payload = GetResultPayload::Stream(found.into_stream().map_err(self.explainer(Some(location))).boxed());
        Ok(GetResult { payload, meta, range, attributes })
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(locations).map_err(self.explainer(None)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix).map_ok(in_seconds).map_err(self.explainer(prefix)).boxed()
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list_with_offset(prefix, offset).map_ok(in_seconds).map_err(self.explainer(prefix)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut listing = self.inner.list_with_delimiter(prefix).await.map_err(self.explainer(prefix))?;
        listing.objects = listing.objects.into_iter().map(in_seconds).collect();
        Ok(listing)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await.map_err(self.explainer(Some(from)))
    }
}

impl fmt::Display for RemoteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.bucket.origin)
    }
}

/// The store inside would print its credentials.
impl fmt::Debug for RemoteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Upload {
    inner: Box<dyn MultipartUpload>,
    bucket: Arc<Bucket>,
    path: Path,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (bucket, path) = (self.bucket.clone(), self.path.clone());
        self.inner.put_part(data).map_err(move |error| bucket.explain(&path, &error)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let completed = self.inner.complete().await;
        completed.map_err(|error| self.bucket.explain(&self.path, &error))
    }

    async fn abort(&mut self) -> Result<()> {
        let aborted = self.inner.abort().await;
        aborted.map_err(|error| self.bucket.explain(&self.path, &error))
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.origin, self.path)
    }
}

fn in_seconds(meta: ObjectMeta) -> ObjectMeta {
    ObjectMeta { last_modified: meta.last_modified.trunc_subsecs(0), ..meta }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

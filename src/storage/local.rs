//! The local disk as an object store.
//!
//! It adds to [`LocalFileSystem`] what that lacks: synced writes, a fence, and small reads
//! that cost no trip to another thread.

use std::fmt;
use std::fs::{File, Metadata};
use std::future::ready;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attributes, CopyMode, CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use tempfile::TempDir;

use super::fence::Fence;
use super::staged::{Durability, Staged};
use crate::error::Error;

/// Up to this size, reading from the page cache takes less time than waking another thread.
const INLINE_READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct LocalStore {
    disk: LocalFileSystem,
    durability: Durability,
    fence: Option<Arc<Fence>>,
    _kept: Option<Arc<TempDir>>,
}

impl LocalStore {
    pub fn new(durability: Durability, fence: Option<Arc<Fence>>) -> Self {
        Self { disk: LocalFileSystem::new(), durability, fence, _kept: None }
    }

    /// Keeps a temporary folder for as long as anything can read from it.
    pub fn keeping(folder: TempDir) -> Self {
        Self { _kept: Some(Arc::new(folder)), ..Self::new(Durability::Unsynced, None) }
    }

    /// The file that `location` names, if the fence allows it.
    fn admit(&self, location: &Path) -> Result<PathBuf> {
        let path = local_path(location);
        match &self.fence {
            Some(fence) => fence.admit(&path, &path.to_string_lossy()).map_err(generic),
            None => Ok(path),
        }
    }

    fn open(&self, location: &Path) -> Result<(File, PathBuf)> {
        let path = self.admit(location)?;
        Ok((File::open(&path).map_err(|error| failure(location, error))?, path))
    }

    /// Starts a listing under `prefix`, and leaves out what the fence does not allow.
    fn fenced(
        &self,
        prefix: Option<&Path>,
        list: impl FnOnce() -> BoxStream<'static, Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        if let Err(error) = self.admit(prefix.unwrap_or(&Path::default())) {
            return stream::iter([Err(error)]).boxed();
        }
        let store = self.clone();
        list().try_filter(move |meta| ready(store.admit(&meta.location).is_ok())).boxed()
    }
}

#[async_trait]
impl ObjectStore for LocalStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let overwrite = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return Err(generic(Error::unsupported("a conditional update of a local file"))),
        };
        let (path, durability) = (self.admit(location)?, self.durability);
        blocking(location.clone(), move || {
            let staged = Staged::create(path, durability)?;
            staged.write_at(0, &payload)?;
            staged.publish(overwrite).map(put_result)
        })
        .await
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let (path, durability) = (self.admit(location)?, self.durability);
        let staged = blocking(location.clone(), move || Staged::create(path, durability)).await?;
        Ok(Box::new(Upload { location: location.clone(), staged: Some(Arc::new(staged)), length: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let (file, path) = self.open(location)?;
        let metadata = file.metadata().map_err(|error| failure(location, error))?;
        if metadata.is_dir() {
            return Err(failure(location, ErrorKind::NotFound.into()));
        }
        let meta = object_meta(location.clone(), &metadata);
        options.check_preconditions(&meta)?;
        let range = match &options.range {
            Some(range) => range.as_range(meta.size).map_err(|error| failure(location, io::Error::other(error)))?,
            None => 0..meta.size,
        };
        let payload = if options.head || range.end - range.start > INLINE_READ_BYTES {
            GetResultPayload::File(file, path)
        } else {
            let bytes = read_range(&file, &range).map_err(|error| failure(location, error))?;
            GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed())
        };
        Ok(GetResult { payload, meta, range, attributes: Attributes::default() })
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (file, _) = self.open(location)?;
        let bytes = ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add);
        let ranges = ranges.to_vec();
        let read = move || ranges.iter().map(|range| read_range(&file, range)).collect::<io::Result<Vec<_>>>();
        if bytes <= INLINE_READ_BYTES {
            read().map_err(|error| failure(location, error))
        } else {
            blocking(location.clone(), read).await
        }
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let admitted = locations.and_then(move |location| ready(store.admit(&location).map(|_| location)));
        self.disk.delete_stream(admitted.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.fenced(prefix, || self.disk.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.fenced(prefix, || self.disk.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.admit(prefix.unwrap_or(&Path::default()))?;
        let mut listing = self.disk.list_with_delimiter(prefix).await?;
        listing.common_prefixes.retain(|folder| self.admit(folder).is_ok());
        listing.objects.retain(|meta| self.admit(&meta.location).is_ok());
        Ok(listing)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let (source, _) = self.open(from)?;
        let (path, durability) = (self.admit(to)?, self.durability);
        let overwrite = matches!(options.mode, CopyMode::Overwrite);
        blocking(to.clone(), move || {
            let mut staged = Staged::create(path, durability)?;
            staged.copy_from(source)?;
            staged.publish(overwrite).map(drop)
        })
        .await
    }
}

impl fmt::Display for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("local disk")
    }
}

#[derive(Debug)]
struct Upload {
    location: Path,
    /// Shared with the parts in flight, and `None` once the upload has ended.
    staged: Option<Arc<Staged>>,
    length: u64,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (staged, offset) = (self.staged.clone(), self.length);
        self.length += data.content_length() as u64;
        blocking(self.location.clone(), move || staged.ok_or_else(out_of_turn)?.write_at(offset, &data)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.staged.take().and_then(Arc::into_inner);
        blocking(self.location.clone(), move || staged.ok_or_else(out_of_turn)?.publish(true).map(put_result)).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.staged = None;
        Ok(())
    }
}

fn out_of_turn() -> io::Error {
    io::Error::other("the upload has ended, or still has parts in flight")
}

pub fn local_path(location: &Path) -> PathBuf {
    format!("/{location}").into()
}

pub fn object_meta(location: Path, metadata: &Metadata) -> ObjectMeta {
    let (last_modified, size) = (modified(metadata), metadata.len());
    ObjectMeta { location, last_modified, size, e_tag: Some(e_tag(metadata)), version: None }
}

fn put_result(metadata: Metadata) -> PutResult {
    PutResult { e_tag: Some(e_tag(&metadata)), version: None }
}

/// Spelled as in the listings of [`LocalFileSystem`].
fn e_tag(metadata: &Metadata) -> String {
    format!("{:x}-{:x}-{:x}", metadata.ino(), modified(metadata).timestamp_micros(), metadata.len())
}

fn modified(metadata: &Metadata) -> DateTime<Utc> {
    DateTime::from_timestamp(metadata.mtime(), metadata.mtime_nsec() as u32).unwrap_or_default()
}

/// Reads into memory that is not zeroed first. As in any store, a range may reach past the end.
fn read_range(mut file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let length = range.end.saturating_sub(range.start);
    let mut bytes = Vec::new();
    // A damaged Parquet footer can ask for any length.
    bytes.try_reserve_exact(length as usize).map_err(io::Error::other)?;
    file.seek(SeekFrom::Start(range.start))?;
    if file.take(length).read_to_end(&mut bytes)? == 0 && length > 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}

async fn blocking<T: Send + 'static>(
    location: Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|error| failure(&location, error))
}

fn failure(location: &Path, error: io::Error) -> object_store::Error {
    let path = format!("/{location}");
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => object_store::Error::NotFound { path, source: error.into() },
        ErrorKind::AlreadyExists => object_store::Error::AlreadyExists { path, source: error.into() },
        _ => generic(Error::from(error).within(format_args!("could not access file \"{path}\""))),
    }
}

/// Carries our own error, and so its SQLSTATE, through the libraries above.
fn generic(error: Error) -> object_store::Error {
    object_store::Error::Generic { store: "local", source: Box::new(error) }
}

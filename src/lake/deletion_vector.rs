//! Deletion vectors: the positions of a data file's deleted rows, stored as the Delta protocol describes.
//!
//! A vector that fails any check is an error, since ignoring it would bring deleted rows back.

use deltalake::kernel::{DeletionVectorDescriptor, StorageType};
use object_store::ObjectStoreExt;
use roaring::RoaringBitmap;
use uuid::Uuid;

use crate::error::{Error, Result, SqlState};
use crate::storage::Location;

const FILE_VERSION: u8 = 1;
const MAGIC: u32 = 1_681_511_377;
/// The length of a UUID in Z85.
const ENCODED_UUID: usize = 20;

pub(super) async fn read(location: &Location, vector: &DeletionVectorDescriptor) -> Result<RoaringBitmap> {
    let path = path(vector);
    let damaged = || {
        let name = path.as_ref().map_or_else(|| "in the log".to_owned(), |path| format!("\"{path}\""));
        Error::new(SqlState::DATA_CORRUPTED, format!("deletion vector {name} is damaged"))
    };
    let size = usize::try_from(vector.size_in_bytes).map_err(|_| damaged())?;
    let deleted = if vector.storage_type == StorageType::Inline {
        z85::decode(&vector.path_or_inline_dv).ok().and_then(|padded| deserialize(padded.get(..size)?))
    } else {
        let path = location.path(path.as_deref().ok_or_else(damaged)?)?;
        let start = u64::try_from(vector.offset.unwrap_or(1)).map_err(|_| damaged())?;
        let frame = location.store.get_range(&path, start..start + size as u64 + 8).await?;
        unframe(&frame).and_then(deserialize)
    };
    deleted.filter(|deleted| deleted.len() as i64 == vector.cardinality).ok_or_else(damaged)
}

/// Stores the vectors in one new file, and describes each in turn.
pub(super) async fn write(location: &Location, vectors: &[&RoaringBitmap]) -> Result<Vec<DeletionVectorDescriptor>> {
    let fit = |bytes: usize| i32::try_from(bytes).map_err(|_| Error::unsupported("writing 2 GB of deletion vectors"));
    let id = Uuid::new_v4();
    let mut file = vec![FILE_VERSION];
    let mut descriptors = Vec::with_capacity(vectors.len());
    for deleted in vectors {
        let data = serialize(deleted)?;
        let size_in_bytes = fit(data.len())?;
        descriptors.push(DeletionVectorDescriptor {
            storage_type: StorageType::UuidRelativePath,
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(fit(file.len())?),
            size_in_bytes,
            cardinality: deleted.len() as i64,
        });
        file.extend(size_in_bytes.to_be_bytes());
        file.extend(&data);
        file.extend(crc32fast::hash(&data).to_be_bytes());
    }
    location.store.put(&location.path(&file_name(id))?, file.into()).await?;
    Ok(descriptors)
}

/// The decoded path of the file that holds a vector; `None` for one that is inline.
pub(super) fn path(vector: &DeletionVectorDescriptor) -> Option<String> {
    let text = &vector.path_or_inline_dv;
    match vector.storage_type {
        StorageType::Inline => None,
        StorageType::AbsolutePath => Some(percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()),
        StorageType::UuidRelativePath => {
            let (folder, id) = text.split_at_checked(text.len().checked_sub(ENCODED_UUID)?)?;
            let name = file_name(Uuid::from_slice(&z85::decode(id).ok()?).ok()?);
            Some(if folder.is_empty() { name } else { format!("{folder}/{name}") })
        }
    }
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// The data between a length and a checksum, if both agree with it.
fn unframe(frame: &[u8]) -> Option<&[u8]> {
    let (length, rest) = frame.split_first_chunk::<4>()?;
    let (data, checksum) = rest.split_last_chunk::<4>()?;
    let intact =
        u32::from_be_bytes(*length) as usize == data.len() && u32::from_be_bytes(*checksum) == crc32fast::hash(data);
    intact.then_some(data)
}

/// The format has a bitmap for every 2^32 rows. The scan refuses files that would need a second.
fn serialize(deleted: &RoaringBitmap) -> Result<Vec<u8>> {
    let mut data = [&MAGIC.to_le_bytes()[..], &1u64.to_le_bytes()[..], &0u32.to_le_bytes()[..]].concat();
    deleted.serialize_into(&mut data)?;
    Ok(data)
}

fn deserialize(data: &[u8]) -> Option<RoaringBitmap> {
    let (bitmaps, rest) = data.strip_prefix(&MAGIC.to_le_bytes())?.split_first_chunk::<8>()?;
    match u64::from_le_bytes(*bitmaps) {
        0 => Some(RoaringBitmap::new()),
        1 => RoaringBitmap::deserialize_from(rest.strip_prefix(&0u32.to_le_bytes())?).ok(),
        _ => None,
    }
}

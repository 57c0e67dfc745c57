//! Delta's protocol versions and table features: which we can read, and the lowest protocol that has some.
//!
//! Older protocols imply their features by a version number. Here every protocol is a set of names.

use std::collections::BTreeSet;

use deltalake::kernel::Protocol;
use serde_json::json;

use crate::error::{Error, Result};

pub(super) const APPEND_ONLY: &str = "appendOnly";
pub(super) const COLUMN_MAPPING: &str = "columnMapping";
pub(super) const DELETION_VECTORS: &str = "deletionVectors";
pub(super) const TIMESTAMP_NTZ: &str = "timestampNtz";

/// The versions from which a protocol lists its features.
const LISTING_READER: i32 = 3;
const LISTING_WRITER: i32 = 7;

/// Each feature that a version implies, with the reader and writer versions that imply it.
const LEGACY: [(&str, i32, i32); 7] = [
    (APPEND_ONLY, 1, 2),
    ("invariants", 1, 2),
    ("checkConstraints", 1, 3),
    ("changeDataFeed", 1, 4),
    ("generatedColumns", 1, 4),
    (COLUMN_MAPPING, 2, 5),
    ("identityColumns", 1, 6),
];

/// The features that bind readers and writers alike, and that we honour as both.
/// Those for variants ask nothing until a column has the type, and such a column is refused by its name.
pub(super) const READ_AND_WRITTEN: [&str; 11] = [
    COLUMN_MAPPING,
    DELETION_VECTORS,
    TIMESTAMP_NTZ,
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
    "variantShredding",
    "variantShredding-preview",
];

pub(super) fn check_readable(protocol: &Protocol) -> Result<()> {
    if protocol.min_reader_version() > LISTING_READER {
        return Err(Error::unsupported(format_args!("Delta reader version {}", protocol.min_reader_version())));
    }
    let mut features = protocol.reader_features().unwrap_or_default().iter().map(ToString::to_string);
    match features.find(|feature| !READ_AND_WRITTEN.contains(&feature.as_str())) {
        Some(feature) => Err(Error::unsupported(format_args!("Delta feature \"{feature}\""))),
        None => Ok(()),
    }
}

/// Everything that the protocol asks of a writer. A version from the future shows as a feature that nobody knows.
pub(super) fn of(protocol: &Protocol) -> BTreeSet<String> {
    let (reader, writer) = (protocol.min_reader_version(), protocol.min_writer_version());
    if let Some(listed) = protocol.writer_features() {
        return listed.iter().map(ToString::to_string).collect();
    }
    let implied = LEGACY.iter().filter(|legacy| legacy.1 <= reader && legacy.2 <= writer);
    let future = (writer > LISTING_WRITER).then(|| format!("writer version {writer}"));
    implied.map(|legacy| legacy.0.to_owned()).chain(future).collect()
}

/// What every Delta engine reads and writes.
pub(super) fn lowest() -> Result<Protocol> {
    serde_json::from_value(json!({ "minReaderVersion": 1, "minWriterVersion": 2 })).map_err(Error::internal)
}

/// The lowest protocol that has all of `protocol` and the `needed` features.
pub(super) fn upgrade(protocol: &Protocol, needed: &[&str]) -> Result<Protocol> {
    let mut features = of(protocol);
    let missing: Vec<&str> = needed.iter().copied().filter(|feature| !features.contains(*feature)).collect();
    if missing.is_empty() {
        return Ok(protocol.clone());
    }
    let (reader, writer) = (protocol.min_reader_version(), protocol.min_writer_version());
    let legacy = missing.iter().try_fold((reader, writer), |(reader, writer), feature| {
        LEGACY.iter().find(|legacy| legacy.0 == *feature).map(|legacy| (reader.max(legacy.1), writer.max(legacy.2)))
    });
    let upgraded = match legacy {
        Some((reader, writer)) if writer < LISTING_WRITER => {
            json!({ "minReaderVersion": reader, "minWriterVersion": writer })
        }
        _ => {
            features.extend(missing.into_iter().map(String::from));
            let read: Vec<&str> = READ_AND_WRITTEN.into_iter().filter(|feature| features.contains(*feature)).collect();
            let mut listing =
                json!({ "minReaderVersion": reader, "minWriterVersion": LISTING_WRITER, "writerFeatures": features });
            if reader == LISTING_READER || !read.is_empty() {
                listing["minReaderVersion"] = json!(LISTING_READER);
                listing["readerFeatures"] = json!(read);
            }
            listing
        }
    };
    serde_json::from_value(upgraded).map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upgrades_go_no_further_than_needed_and_lose_nothing() {
        let mapped = upgrade(&lowest().unwrap(), &[COLUMN_MAPPING]).unwrap();
        assert_eq!((mapped.min_reader_version(), mapped.min_writer_version()), (2, 5));
        assert_eq!(upgrade(&mapped, &[APPEND_ONLY]).unwrap(), mapped);

        let listing = upgrade(&mapped, &[TIMESTAMP_NTZ]).unwrap();
        assert_eq!(listing.reader_features().unwrap().len(), 2);
        assert!(of(&listing).is_superset(&of(&mapped)) && of(&listing).contains(TIMESTAMP_NTZ));
    }
}

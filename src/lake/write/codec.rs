//! Chooses each column's compression by writing a row group both ways, and keeps the choice for the next groups.
//!
//! Zstandard is slower than Snappy to write and to read, and Snappy slower than nothing, so each must earn its time.

use parking_lot::Mutex;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{Compression, ZstdLevel};

use crate::error::Result;

/// A smaller row group is not worth a trial.
const TRIAL_ROWS: usize = 16 << 10;
/// A choice holds for so many row groups.
const TRIAL_INTERVAL: usize = 64;

pub(super) struct Codecs {
    leaves: usize,
    latest: Mutex<Choice>,
}

#[derive(Default)]
struct Choice {
    codecs: Vec<Compression>,
    groups: usize,
}

/// The bytes of one column chunk.
#[derive(Clone, Copy)]
struct Sizes {
    plain: i64,
    snappy: i64,
    zstd: i64,
}

impl Codecs {
    pub fn new(leaves: usize) -> Self {
        Self { leaves, latest: Mutex::default() }
    }

    /// `write` encodes one row group with a codec for each Parquet column, and may be called twice.
    pub fn compress(
        &self,
        rows: usize,
        write: impl Fn(&[Compression]) -> Result<Vec<ArrowColumnChunk>>,
    ) -> Result<Vec<ArrowColumnChunk>> {
        let all = |codec| write(&vec![codec; self.leaves]);
        if rows < TRIAL_ROWS {
            return all(Compression::SNAPPY);
        }
        if let Some(codecs) = self.standing() {
            return write(&codecs);
        }
        let pairs: Vec<_> = all(Compression::SNAPPY)?.into_iter().zip(all(zstd())?).collect();
        let sizes = pairs.iter().map(|(snappy, zstd)| {
            let (snappy, zstd) = (&snappy.close().metadata, &zstd.close().metadata);
            Sizes { plain: snappy.uncompressed_size(), snappy: snappy.compressed_size(), zstd: zstd.compressed_size() }
        });
        let codecs = choose(&sizes.collect::<Vec<_>>());
        let kept = pairs.into_iter().zip(&codecs).map(|(pair, &codec)| if codec == zstd() { pair.1 } else { pair.0 });
        let kept = kept.collect();
        *self.latest.lock() = Choice { codecs, groups: 0 };
        Ok(kept)
    }

    /// `None` when a trial is due.
    fn standing(&self) -> Option<Vec<Compression>> {
        let mut latest = self.latest.lock();
        latest.groups += 1;
        (!latest.codecs.is_empty() && latest.groups != TRIAL_INTERVAL).then(|| latest.codecs.clone())
    }
}

fn zstd() -> Compression {
    Compression::ZSTD(ZstdLevel::default())
}

/// Zstandard must save two fifths of Snappy's size. Columns of which Snappy saves under a third stay as they are,
/// as long as that adds under a tenth to the row group.
fn choose(columns: &[Sizes]) -> Vec<Compression> {
    let suits_zstd = |sizes: &Sizes| sizes.zstd * 5 < sizes.snappy * 3;
    let total: i64 = columns.iter().map(|sizes| if suits_zstd(sizes) { sizes.zstd } else { sizes.snappy }).sum();
    let mut allowance = total / 10;
    let codec = |sizes: &Sizes| {
        let saved = sizes.plain - sizes.snappy;
        if suits_zstd(sizes) {
            zstd()
        } else if saved * 3 < sizes.plain && saved <= allowance {
            allowance -= saved;
            Compression::UNCOMPRESSED
        } else {
            Compression::SNAPPY
        }
    };
    columns.iter().map(codec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_codec_must_earn_its_time() {
        let sizes = |plain, snappy, zstd| Sizes { plain, snappy, zstd };
        let (regular, text, prices) = (sizes(640, 400, 130), sizes(4000, 1700, 1300), sizes(640, 460, 400));
        let expected = [zstd(), Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::SNAPPY];
        assert_eq!(choose(&[regular, text, prices, prices]), expected);
        assert_eq!(choose(&[prices]), [Compression::SNAPPY]);
    }
}

//! The footer statistics of a text column, found from the prefixes in its views.
//!
//! The parquet crate compares each whole string twice, which takes as long as encoding it.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use parquet::file::properties::DEFAULT_STATISTICS_TRUNCATE_LENGTH;
use parquet::file::statistics::Statistics;

/// `None` leaves the work to the parquet crate: the column has no text, or a bound must be cut short.
pub(super) fn of(pieces: &[ArrayRef]) -> Option<Statistics> {
    let strings: Vec<_> = pieces.iter().map(|piece| piece.as_string_view_opt()).collect::<Option<_>>()?;
    let (min, max) = strings.into_iter().filter_map(extremes).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let nulls = pieces.iter().map(|piece| piece.null_count() as u64).sum();
    let fits = DEFAULT_STATISTICS_TRUNCATE_LENGTH.is_none_or(|limit| min.len().max(max.len()) <= limit);
    fits.then(|| Statistics::byte_array(Some(min.into()), Some(max.into()), None, Some(nulls), false))
}

fn extremes(strings: &StringViewArray) -> Option<(&str, &str)> {
    // The first four bytes, padded with zeros, as a number that sorts as they do.
    let prefix = |view: u128| ((view >> 32) as u32).swap_bytes();
    let nulls = strings.nulls().filter(|nulls| nulls.null_count() > 0);
    let rows = strings.views().iter().copied().enumerate();
    let mut rows = rows.filter(|&(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(row)));
    let (first, view) = rows.next()?;
    let (mut min, mut max, mut min_view, mut max_view) = (strings.value(first), strings.value(first), view, view);
    for (row, view) in rows {
        // In a column of few values each half of a test is a coin toss, and only the whole is predictable.
        let may_be_less = (prefix(view) <= prefix(min_view)) & (view != min_view);
        let may_be_greater = (prefix(view) >= prefix(max_view)) & (view != max_view);
        if may_be_less | may_be_greater {
            let text = strings.value(row);
            if may_be_less && text < min {
                (min, min_view) = (text, view);
            } else if may_be_greater && text > max {
                (max, max_view) = (text, view);
            }
        }
    }
    Some((min, max))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_bounds_are_the_least_and_greatest_strings() {
        let words = ["", "a", "ab", "abcd", "abcde", "abcd and much more", "abcd and much less", "é", "z"];
        for cells in words.map(Some).into_iter().chain([None]).permutations(4) {
            let column: ArrayRef = Arc::new(StringViewArray::from(cells.clone()));
            let stats = of(&[column.slice(0, 1), column.slice(1, 3)]).unwrap();
            let present = || cells.iter().flatten().map(|text| text.as_bytes());
            assert_eq!((stats.min_bytes_opt(), stats.max_bytes_opt()), (present().min(), present().max()));
            assert_eq!(stats.null_count_opt(), Some(column.null_count() as u64));
        }
    }
}

//! Finds where on its sheet a table starts, and what its columns are called.

use std::ops::ControlFlow;

use calamine::Dimensions;
use itertools::Itertools;

use super::Excel;
use super::area::{OPEN, WHOLE};
use super::line::{Line, as_rows};
use super::workbook::Sheet;
use crate::error::Result;
use crate::source::cells::layout::{self, Row, SAMPLE_ROWS, count_titles};

#[derive(Clone)]
pub struct Shape {
    /// Where rows may lie.
    pub area: Dimensions,
    /// The sheet's column that is the table's first.
    pub left: usize,
    pub labels: Vec<String>,
    /// How many columns count even if they hold no value.
    pub named: usize,
    /// Nothing says where the table ends, so notes may follow it.
    pub is_unbounded: bool,
}

impl Shape {
    pub fn find(sheet: &mut Sheet, options: &Excel, notices: &mut Vec<String>) -> Result<Self> {
        if let Some((left, labels)) = sheet.table.clone() {
            return Ok(Self { area: WHOLE, left, named: labels.len(), labels, is_unbounded: false });
        }
        let (mut area, is_unbounded) = (options.range.unwrap_or(WHOLE), options.range.is_none());
        let mut lines = Vec::new();
        sheet.lines(area, |line| {
            lines.push(std::mem::take(line));
            if lines.len() < SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let finds_titles = is_unbounded && options.header != Some(false);
        let titles = if finds_titles { count_titles(&as_rows(&lines, leftmost(&lines))) } else { 0 };
        if titles > 0 {
            notices.push(format!("skipped {titles} title row(s) above the header; set range to choose otherwise"));
        }
        let lines = &lines[titles..];
        let Some(first) = lines.first() else {
            return Ok(Self { area, left: 0, labels: Vec::new(), named: 0, is_unbounded });
        };
        let left = if is_unbounded { leftmost(lines) } else { area.start.1 as usize };
        let right = match area.end.1 {
            OPEN => lines.iter().filter_map(|line| line.filled().last()).max().unwrap_or(left),
            last => last as usize,
        };
        let (rows, width) = (as_rows(lines, left), right + 1 - left);

        area.start.0 = first.number;
        let mut labels = vec![String::new(); width];
        let looks_named = || !first.errors.contains(&left) && layout::has_header(&rows[0], rows.get(1), notices);
        let has_header = options.header.unwrap_or_else(looks_named);
        if has_header {
            // A merged cell leaves blanks after its text.
            let has_gaps = first.filled().next().is_some_and(|start| start + rows[0].filled() <= right);
            let merges = if has_gaps { sheet.merges()? } else { Vec::new() };
            let bottom = last_header_row(first.number, &rows, &merges);
            let header = &lines[..lines.iter().take_while(|line| line.number <= bottom).count()];
            labels = (left..=right).map(|column| label(header, column, &merges)).collect();
            area.start.0 = bottom.saturating_add(1);
            notices.extend(layout::second_header_notice(&rows[header.len()..], "range"));
        }
        let named = match labels.iter().rposition(|label| !label.is_empty()) {
            Some(last) if area.end.1 == OPEN => last + 1,
            _ => width,
        };
        Ok(Self { area, left, labels, named, is_unbounded })
    }
}

fn leftmost(lines: &[Line]) -> usize {
    lines.iter().filter_map(|line| line.filled().next()).min().unwrap_or(0)
}

/// A header reaches as far down as its merged cells do, or takes in a row of names under a cell that spans them.
fn last_header_row(top: u32, rows: &[Row], merges: &[Dimensions]) -> u32 {
    let has_subheadings =
        matches!(rows, [_, second, third, ..] if !second.follows_blank && !second.has_values() && third.has_values());
    let least = top.saturating_add(u32::from(has_subheadings));
    merges.iter().filter(|merge| merge.start.0 == top).map(|merge| merge.end.0.max(least)).max().unwrap_or(top)
}

/// The texts above a column, joined.
fn label(header: &[Line], column: usize, merges: &[Dimensions]) -> String {
    let texts = header.iter().map(|line| {
        let merge =
            merges.iter().find(|merge| merge.start.0 == line.number && merge.contains(line.number, column as u32));
        line.text_of(merge.map_or(column, |merge| merge.start.1 as usize)).trim_ascii()
    });
    texts.filter(|text| !text.is_empty()).join(" ")
}

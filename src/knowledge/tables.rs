//! Finds the tables in a text, and their rows.

use pulldown_cmark::{Event, Options, Parser, Tag};

/// How far a closing quote is looked for. A stray one, as in `5" nails`, must not make one row of the rest.
const QUOTED_ROW_BYTES: usize = 1000;

/// All of a Markdown text in order, in parts of which each is a table or holds none.
pub(super) fn split(text: &str) -> Vec<(&str, bool)> {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let mut tables = events.filter(|(event, _)| matches!(event, Event::Start(Tag::Table(_)))).peekable();
    let (mut parts, mut start) = (Vec::<(&str, bool)>::new(), 0);
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        while tables.next_if(|(_, table)| table.end <= start).is_some() {}
        // To Markdown, rows with no line of dashes among them are no table.
        let is_row = line.starts_with('|') || tables.peek().is_some_and(|(_, table)| table.start < end);
        let joined = parts.pop_if(|(_, is_table)| *is_table == is_row).map_or(0, |(part, _)| part.len());
        parts.push((&text[start - joined..end], is_row));
        start = end;
    }
    parts
}

/// A row is a line, except that a quoted cell of a CSV file may hold line breaks.
pub(super) fn rows(mut table: &str, is_csv: bool) -> impl Iterator<Item = &str> {
    let has_odd_quotes = |line: &str| line.matches('"').count() % 2 == 1;
    std::iter::from_fn(move || {
        let mut lines = table.split_inclusive('\n');
        let first = lines.next()?;
        let mut end = first.len();
        if is_csv && has_odd_quotes(first) {
            let closed = lines.any(|line| {
                end += line.len();
                end > QUOTED_ROW_BYTES || has_odd_quotes(line)
            });
            if !closed || end > QUOTED_ROW_BYTES {
                end = first.len();
            }
        }
        let (row, rest) = table.split_at(end);
        table = rest;
        Some(row)
    })
}

/// An empty row cannot, nor can the line by which Excel is told the separator.
pub(super) fn can_be_header(row: &str) -> bool {
    row.contains(char::is_alphanumeric) && !row.trim_start_matches('"').to_ascii_lowercase().starts_with("sep=")
}

//! Cuts a document's text into passages. A passage stays within one page and one section, and ends with a paragraph
//! where it can.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

use super::tables;
use crate::{convert::Document, domain::headline, memory::search::slices, store::DocumentPassage};

/// About 250 tokens, which is all that a small embedding model reads.
const PASSAGE_BYTES: usize = 1000;
const HEADING_CHARS: usize = 100;
/// A longer row of column names is not repeated.
const HEADER_BYTES: usize = PASSAGE_BYTES / 3;

pub(super) fn of(source: &str, document: &Document) -> Vec<DocumentPassage> {
    let is_csv = [".csv", ".tsv"].iter().any(|extension| source.to_ascii_lowercase().ends_with(extension));
    let (mut passages, mut outline) = (Vec::new(), Vec::<(HeadingLevel, String)>::new());
    for page in &document.pages {
        let mut add = |section: &str, outline: &[(HeadingLevel, String)]| {
            let mut titles: Vec<_> = outline.iter().map(|(_, title)| &**title).collect();
            // A page's title usually repeats its first heading.
            let title = headline(&document.title, HEADING_CHARS);
            if !title.is_empty() && titles.first().is_none_or(|first| !title.contains(first)) {
                titles.insert(0, &title);
            }
            let (page, heading) = (page.number.map(i64::from), titles.join(" > "));
            let passage = |text| DocumentPassage { page, heading: heading.clone(), text };
            passages.extend(pack(section, is_csv).into_iter().map(passage));
        };
        let (text, mut start, mut body_start) = (&page.text, 0, 0);
        for (level, range) in headings(text).filter(|_| !is_csv) {
            // A heading with nothing under it joins the next.
            if !text[body_start..range.start].trim().is_empty() {
                add(&text[start..range.start], &outline);
                start = range.start;
            }
            body_start = range.end;
            outline.retain(|(outer, _)| *outer < level);
            outline.push((level, title_of(&text[range])));
        }
        add(&text[start..], &outline);
    }
    passages
}

/// A `#` in a block of code or in front matter is not one.
fn headings(text: &str) -> impl Iterator<Item = (HeadingLevel, Range<usize>)> {
    let events = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter();
    events.filter_map(|(event, range)| match event {
        Event::Start(Tag::Heading { level, .. }) => Some((level, range)),
        _ => None,
    })
}

/// A heading's words, without its marks and the targets of its links.
fn title_of(heading: &str) -> String {
    let words = Parser::new(heading).filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.into_string()),
        Event::SoftBreak => Some(" ".into()),
        _ => None,
    });
    headline(&words.collect::<String>(), HEADING_CHARS)
}

/// Fills passages with paragraphs and rows. Each part of a table that is cut gets the names of the columns.
fn pack(section: &str, is_csv: bool) -> Vec<String> {
    let mut passages = vec![String::new()];
    let mut add = |piece: &str, header: &str| {
        for slice in slices(piece, PASSAGE_BYTES) {
            let last = passages.last_mut().expect("never empty");
            // What is short, such as a heading, stays with what follows.
            if last.len() + slice.len() <= PASSAGE_BYTES || last.len() < PASSAGE_BYTES / 5 || slice.trim().is_empty() {
                last.push_str(slice);
            } else {
                passages.push([header, slice].concat());
            }
        }
    };
    let blocks = if is_csv { vec![(section, true)] } else { tables::split(section) };
    for (block, is_table) in blocks {
        if !is_table || block.len() <= PASSAGE_BYTES {
            block.split_inclusive("\n\n").for_each(|paragraph| add(paragraph, ""));
            continue;
        }
        let mut header = None;
        for row in tables::rows(block, is_csv) {
            add(row, header.filter(|header: &&str| header.len() <= HEADER_BYTES).unwrap_or_default());
            header = header.or_else(|| tables::can_be_header(row).then_some(row));
        }
    }
    passages.iter().map(|text| text.trim()).filter(|text| !text.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::convert::Page;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn passages_are_short_and_hold_all_the_text_in_order(text in "(#{1,3} |\n{1,2}|```|===|---|> |- |[aé日. ]{1,300}){0,60}") {
            let pages = vec![Page { number: None, text: text.clone() }];
            let passages = of("a.md", &Document { pages, ..Document::default() });
            let joined: String = passages.iter().flat_map(|passage| passage.text.split_whitespace()).collect();
            prop_assert_eq!(joined, text.split_whitespace().collect::<String>());
            prop_assert!(passages.iter().all(|passage| passage.text.len() <= PASSAGE_BYTES * 6 / 5));
        }
    }
}

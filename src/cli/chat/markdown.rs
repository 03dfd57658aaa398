//! Markdown as styled lines for a terminal. Any prefix of a document renders, so an answer can be shown as it comes.
//!
//! Code and long words such as URLs are left for the terminal to wrap, so that they can be copied whole.

use std::mem;

use console::{Alignment, Style, measure_text_width, pad_str, style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::cli::terminal::printable;

/// Lists and quotes that are nested more deeply get no further indent.
const MAX_MARGINS: usize = 8;

pub(super) fn render(text: &str, width: usize) -> Vec<String> {
    let mut layout = Layout { width, ..Layout::default() };
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        // The stars of 2*3*4 are not emphasis.
        let in_formula = || text[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric() || c == ')');
        match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if in_formula() => layout.write("*"),
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if in_formula() => layout.write("**"),
            Event::Start(tag) => layout.open(tag),
            Event::End(tag) => layout.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => layout.write(&text),
            Event::Code(code) if console::colors_enabled() => layout.append(&code, &layout.style().cyan()),
            Event::Code(code) => layout.append(&format!("`{code}`"), &Style::new()),
            Event::SoftBreak | Event::HardBreak => layout.end_line(),
            Event::Rule => {
                layout.start_block();
                layout.push(&style("─".repeat(width.min(40))).dim().to_string());
            }
            _ => {}
        }
    }
    layout.end_line();
    layout.lines
}

#[derive(Default)]
struct Layout {
    width: usize,
    lines: Vec<String>,
    /// The styled words of the line that is being gathered. The last may still grow.
    words: Vec<String>,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    /// The text of the open code or HTML block.
    verbatim: Option<String>,
    table: Vec<Vec<String>>,
}

/// What an open quote or list item puts before its next line, and before the later ones.
struct Margin {
    next: String,
    later: String,
}

impl Layout {
    fn open(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph | Tag::Table(_) => self.start_block(),
            Tag::Heading { .. } => {
                self.start_block();
                self.styles.push(self.style().bold().underlined());
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                let bar = style("│ ").dim().to_string();
                self.margins.push(Margin { next: bar.clone(), later: bar });
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.start_block();
                self.verbatim = Some(String::new());
            }
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => {
                let next = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                self.margins.push(Margin { later: " ".repeat(measure_text_width(&next)), next });
            }
            Tag::TableHead => {
                self.table.push(Vec::new());
                self.styles.push(self.style().bold());
            }
            Tag::TableRow => self.table.push(Vec::new()),
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::Strong => self.styles.push(self.style().bold()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.to_string()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) | TagEnd::TableHead | TagEnd::Emphasis | TagEnd::Strong => drop(self.styles.pop()),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                // An empty item is still a line: "42." is a list with one.
                if self.margins.last().is_some_and(|margin| margin.next != margin.later) {
                    self.push("");
                }
                self.margins.pop();
            }
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                let text = printable(&self.verbatim.take().unwrap_or_default());
                text.lines().for_each(|line| self.push(&style(line).cyan().to_string()));
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::TableCell => {
                let cell = mem::take(&mut self.words).join(" ");
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.end_table(),
            // The address is always shown, so that a link's text cannot pass for it.
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().unwrap_or_default();
                if self.words.last().is_none_or(|text| console::strip_ansi_codes(text) != url) {
                    self.write(" ");
                    self.append(&format!("({url})"), &Style::new().dim());
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    fn write(&mut self, text: &str) {
        if let Some(verbatim) = &mut self.verbatim {
            return verbatim.push_str(text);
        }
        let style = self.style();
        for (position, piece) in text.split([' ', '\t', '\n']).enumerate() {
            if position > 0 && self.words.last().is_some_and(|word| !word.is_empty()) {
                self.words.push(String::new());
            }
            self.append(piece, &style);
        }
    }

    /// Text is made printable only here, after parsing, because `&#27;` is an escape character too.
    fn append(&mut self, piece: &str, style: &Style) {
        if !piece.is_empty() {
            let word = self.words.pop().unwrap_or_default();
            self.words.push(word + &style.apply_to(printable(piece).replace('\n', " ")).to_string());
        }
    }

    /// Lists are always tight. A later blank line would otherwise move all the lines before it.
    fn start_block(&mut self) {
        self.end_line();
        if self.lists.is_empty() && self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }

    fn end_line(&mut self) {
        let indent: usize = self.margins.iter().take(MAX_MARGINS).map(|it| measure_text_width(&it.later)).sum();
        let (mut line, mut column) = (Vec::new(), indent);
        for word in mem::take(&mut self.words) {
            let columns = measure_text_width(&word);
            if !line.is_empty() && column + columns > self.width {
                self.push(&mem::take(&mut line).join(" "));
                column = indent;
            }
            column += columns + 1;
            line.push(word);
        }
        if !line.is_empty() {
            self.push(&line.join(" "));
        }
    }

    /// A table that is too wide is shown a row at a time, with each cell under its heading's name.
    fn end_table(&mut self) {
        let rows = mem::take(&mut self.table);
        let Some((headings, body)) = rows.split_first() else { return };
        let widest =
            |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| measure_text_width(it)).max();
        let widths: Vec<_> = (0..headings.len()).filter_map(widest).collect();
        if body.is_empty() || widths.iter().map(|width| width + 2).sum::<usize>() <= self.width {
            let rule = widths.iter().map(|width| style("─".repeat(*width)).dim().to_string()).collect();
            for row in [headings, &rule].into_iter().chain(body) {
                let cells = row.iter().zip(&widths).map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
                self.push(cells.collect::<Vec<_>>().join("  ").trim_end());
            }
            return;
        }
        for row in body {
            self.start_block();
            for (heading, cell) in headings.iter().zip(row) {
                self.words = format!("{heading}: {cell}").split(' ').map(str::to_owned).collect();
                self.end_line();
            }
        }
    }

    fn push(&mut self, line: &str) {
        let margins = self.margins.iter_mut().take(MAX_MARGINS);
        let margin: String = margins.map(|margin| mem::replace(&mut margin.next, margin.later.clone())).collect();
        self.lines.push(margin + line);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn plain(text: &str, width: usize) -> String {
        console::set_colors_enabled(false);
        render(text, width).join("\n")
    }

    #[test]
    fn blocks_are_wrapped_under_their_margins() {
        let text = "# Title\nSome **bold**, `code`.\n\n1. one two three four\n\n   - deep\n2. [a](http://b)\n\n> said\n```\n\tlet  x;\n```";
        let expected = "Title\n\nSome bold,\n`code`.\n\n1. one two three\n   four\n   • deep\n2. a (http://b)\n\n│ said\n\n    let  x;";
        assert_eq!(plain(text, 16), expected);
    }

    #[test]
    fn a_table_is_aligned_or_else_unfolded() {
        let table = "|City|People|\n|-|-|\n|Reykjavik|0.1|";
        assert_eq!(plain(table, 40), "City       People\n─────────  ──────\nReykjavik  0.1");
        assert_eq!(plain(table, 16), "City: Reykjavik\nPeople: 0.1");
    }

    #[test]
    fn arithmetic_is_not_taken_for_markup() {
        for text in ["2*3*4 = 24", "(1+1)**2 + 3**2", "42.", "a <b> c"] {
            assert_eq!(plain(text, 80).trim_end(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_holds_a_control_character(
            text in r"(&#27;|&#10;|&#x9b;|\x1b|\r|\n|\t|```|[-*>#|`<>\[\]() a界]|\]\(|1\. ){0,60}",
            width in 0..40_usize,
        ) {
            console::set_colors_enabled(false);
            prop_assert!(!render(&text, width).concat().contains(char::is_control));
        }
    }
}

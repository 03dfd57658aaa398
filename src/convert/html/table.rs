//! Tables as Markdown. `htmd`'s own handler drops row headings, ignores spans, and needs a header row.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use htmd::{
    Element,
    element_handler::{Context, HandlerResult, Handlers},
    node::Node,
};

/// A table with a larger cell lays out the page, and holds no data.
const MAX_CELL_BYTES: usize = 2_000;
const MAX_REPEATED_BYTES: usize = 200;
/// The standard's limit.
const MAX_COLSPAN: usize = 1_000;
const MAX_ADDED_BYTES: usize = 2 << 20;

/// Counts what conversion adds to one page. Absolute links and repeated cells could multiply its size without bound.
#[derive(Default)]
pub struct Allowance(AtomicUsize);

impl Allowance {
    pub fn take(&self, bytes: usize) -> bool {
        self.0.fetch_add(bytes, Relaxed) < MAX_ADDED_BYTES
    }
}

/// Texts by column.
type Row = BTreeMap<usize, String>;

struct TableCell {
    text: String,
    rows: usize,
    columns: usize,
}

pub fn convert(walk: &dyn Handlers, table: &Element, allowance: &Allowance) -> Option<HandlerResult> {
    let text =
        |node: &Node| walk.walk_children_content(node, Context { literal: table.context.literal, ..Context::BLOCK });
    let cell = |node: &Node| {
        let span = |name| node.attr(name).and_then(|span| span.trim().parse::<usize>().ok()).unwrap_or(1);
        // Zero means all the rest of the group.
        let rows = span("rowspan").checked_sub(1).map_or(usize::MAX, |_| span("rowspan"));
        TableCell { text: text(node).trim().to_owned(), rows, columns: span("colspan").clamp(1, MAX_COLSPAN) }
    };
    let group = |node: &Node| children(node, &["tr"], |row| children(row, &["th", "td"], cell));
    let groups = children(table.node, &["thead", "tbody", "tfoot"], group);
    let mut blocks = children(table.node, &["caption"], text);

    let texts = || groups.iter().flatten().flatten().map(|cell| &cell.text).filter(|text| !text.is_empty());
    if texts().any(|text| text.len() > MAX_CELL_BYTES || text.contains("\n|---|") || text.contains("```\n")) {
        blocks.extend(texts().cloned());
    } else {
        let mut rows: Vec<_> = groups.iter().flat_map(|rows| spread(rows, allowance)).collect();
        rows.retain(|row| row.values().any(|text| !text.is_empty()));
        let width = |row: &Row| row.keys().last().map_or(0, |last| last + 1);
        let line = |row: &Row, width| {
            let cells: Vec<_> = (0..width).map(|column| row.get(&column).map_or("", String::as_str)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let widest = rows.iter().map(width).max().unwrap_or(0);
        let head = rows.iter().take(1).map(|row| format!("{}|{}\n", line(row, widest), "---|".repeat(widest)));
        blocks.push(head.chain(rows.iter().skip(1).map(|row| line(row, width(row)))).collect());
    }
    Some(format!("\n\n{}\n\n", blocks.join("\n\n").trim()).into())
}

fn children<T>(parent: &Node, names: &[&str], read: impl Fn(&Node) -> T) -> Vec<T> {
    let is_named = |child: &Node| child.tag_name().is_some_and(|name| names.contains(&name));
    parent.children().iter().filter(is_named).map(|child| read(&child)).collect()
}

/// A cell is repeated in every place that it spans, so that each row can be read alone.
fn spread(rows: &[Vec<TableCell>], allowance: &Allowance) -> Vec<Row> {
    let mut grid = vec![BTreeMap::new(); rows.len()];
    for (top, cells) in rows.iter().enumerate() {
        let mut left = 0;
        for cell in cells {
            while grid[top].contains_key(&left) {
                left += 1;
            }
            // The bar keeps one backslash after the page's escapes are removed.
            let text = one_line(&cell.text).replace('|', r"\\|");
            let copy = if text.len() > MAX_REPEATED_BYTES { "(same)" } else { &text };
            // A cell that is alone in its row is a heading or a note.
            let columns = if cells.len() == 1 && cell.rows == 1 { 1 } else { cell.columns };
            let places = (top..rows.len()).take(cell.rows).flat_map(|y| (left..left + columns).map(move |x| (y, x)));
            for (y, x) in places.skip(1).take_while(|(_, x)| allowance.take(copy.len() + x + 1)) {
                grid[y].insert(x, copy.to_owned());
            }
            grid[top].insert(left, text);
        }
    }
    grid
}

/// Drops the marks of headings and bullets, or `- 70%` would read as negative. The page's own are still escaped.
pub fn one_line(markdown: &str) -> String {
    let is_mark = |word: &&str| *word == "-" || word.bytes().all(|byte| byte == b'#');
    markdown.lines().flat_map(|line| line.split_whitespace().skip_while(is_mark)).collect::<Vec<_>>().join(" ")
}

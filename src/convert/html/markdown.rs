//! Sets `htmd` up for a reader that is a model: absolute links, no emphasis and no escapes.

use std::sync::Arc;

use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    options::{BulletListMarker, HrStyle, NestingDepthLimit, Options},
};
use url::Url;

use super::{
    MAX_URL_BYTES,
    parse::MAX_DEPTH,
    table::{self, Allowance},
};

/// A link around more than this keeps the layout of what it holds.
const MAX_LABEL_BYTES: usize = 500;

/// `html` has the element names that [`parse`](super::parse()) gives.
pub fn convert(html: &str, base: Url) -> String {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        hr_style: HrStyle::Dashes,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Omit(2 * MAX_DEPTH),
        ..Options::default()
    };
    let for_links = Arc::new(Allowance::default());
    let for_tables = for_links.clone();
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .add_handler(vec!["x-a"], move |walk: &dyn Handlers, it: &Element| link(walk, it, &base, &for_links))
        .add_handler(vec!["table"], move |walk: &dyn Handlers, it: &Element| table::convert(walk, it, &for_tables))
        .add_handler(vec!["del", "x-s", "x-strike"], between(" ~~", "~~ "))
        // Or 10<sup>3</sup> would read as 103.
        .add_handler(vec!["sup"], between("^", ""))
        .add_handler(vec!["x-code"], between("`", "`"))
        .add_handler(vec!["br"], |_: &dyn Handlers, _: &Element| Some("\n".into()))
        .add_handler(vec!["pre"], code_block)
        .build();
    let text = unescape(&converter.convert(html).unwrap_or_default());
    let mut lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    lines.join("\n")
}

fn between(open: &str, close: &str) -> impl Fn(&dyn Handlers, &Element) -> Option<HandlerResult> {
    move |walk, element| {
        let text = walk.walk_children_content(element.node, element.context);
        Some(if element.context.literal { text } else { enclose(&text, open, close) }.into())
    }
}

/// Puts the marks inside the white space at the ends of `text`, and none around nothing.
fn enclose(text: &str, open: &str, close: &str) -> String {
    match text.trim() {
        "" => text.to_owned(),
        inner => text.replacen(inner, &format!("{open}{inner}{close}"), 1),
    }
}

fn link(walk: &dyn Handlers, element: &Element, base: &Url, allowance: &Allowance) -> Option<HandlerResult> {
    let text = walk.walk_children_content(element.node, element.context);
    let href = element.node.attr("href").filter(|href| !href.starts_with('#') && !element.context.literal);
    let url = href.filter(|_| base.as_str().len() <= MAX_URL_BYTES).and_then(|href| base.join(&href).ok());
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES);
    let Some(url) = url.filter(|url| allowance.take(url.as_str().len())) else { return Some(text.into()) };
    let close = format!("]({})", url.as_str().replace('\\', "%5C"));
    let label = text.trim();
    Some(match label.len() {
        0 => text.into(),
        1..=MAX_LABEL_BYTES => text.replacen(label, &format!("[{}{close}", table::one_line(label)), 1).into(),
        _ => format!("{text} [link{close}\n").into(),
    })
}

/// `htmd` escapes nothing in a code block, so its backslashes are doubled to survive [`unescape`].
fn code_block(walk: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let block = walk.fallback(element)?.content;
    Some(if element.context.literal { block } else { block.replace('\\', r"\\") }.into())
}

/// A model would copy `\$5` or `user\_id` into its answer and its tool calls.
fn unescape(markdown: &str) -> String {
    let mut chars = markdown.chars().peekable();
    let next = || match chars.next()? {
        '\\' => chars.next_if(char::is_ascii_punctuation).or(Some('\\')),
        '\u{a0}' => Some(' '),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

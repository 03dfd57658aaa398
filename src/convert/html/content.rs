//! Chooses what of a page is read: no scripts, menus or hidden parts, and only `<main>` if it has one.
//!
//! Only what the markup calls clutter is dropped. Scoring blocks by their prose, as reader modes do, loses prices,
//! listings and reference tables.

use std::collections::HashMap;

use dom_query::{Document, NodeData, NodeRef};

use super::{notation, parse::MAX_DEPTH};

/// A shorter `<main>` is a shell, with the content elsewhere.
const MIN_MAIN_CHARS: usize = 100;
/// Each level indents every line inside it, so deeper lists and quotations are flattened.
const MAX_INDENTS: usize = 8;

const MAIN: &str = "main, [role=main]";
const CLUTTER: &str = "script, style, title, template, iframe, noembed, noframes, svg, img, \
    annotation, annotation-xml, .katex-mathml + .katex-html, \
    nav, footer, aside, dialog, button, select, textarea, \
    [role=navigation], [role=banner], [role=contentinfo], [role=complementary], [role=search], [role=dialog]";
const CLUTTER_CLASSES: &str = ".navbar, .sidebar, .footer, .breadcrumbs, .cookie-banner, .advertisement";
/// Pictures that stand for a value or a formula.
const WORD_PICTURES: &str = ":is(td, th, [role=cell], [class*=math], [class*=formula], [class*=equation]) :is(img, svg), \
    img:is(.tex, [class*=latex], [class*=math], [class*=formula], [class*=equation])";

pub fn readable_html(document: &Document) -> String {
    place_streamed_segments(document);
    keep_content_that_looks_like_clutter(document);
    let hidden = document.select("[hidden], [style]");
    // The outermost elements are often hidden until a script runs, or carry the classes of the layout.
    // A tab that is not selected is one click away.
    for node in document.select(CLUTTER).nodes().iter().chain(hidden.nodes().iter().filter(|node| is_hidden(node))) {
        if !node.is("html, body, main, [role=tabpanel]") {
            node.remove_from_parent();
        }
    }
    // Such a class on an element that holds nearly all the text names the page's layout.
    let total = document.root().normalized_char_count();
    let classed = format!(":is({CLUTTER_CLASSES}):not(html, body, {MAIN}, [role=tabpanel], :has({MAIN}))");
    for node in document.select(&classed).nodes() {
        let held = node.normalized_char_count();
        if held < MIN_MAIN_CHARS || held + MIN_MAIN_CHARS <= total {
            node.remove_from_parent();
        }
    }
    for node in document.select("[style*=line-through]:not(td, th, tr)").nodes() {
        node.rename("del");
    }
    notation::write_out(document);
    let indents = |node: &NodeRef| node.has_name("li") || node.has_name("blockquote");
    for node in document.select("ul, ol, li, blockquote").nodes() {
        if node.ancestors_it(None).filter(indents).count() >= MAX_INDENTS {
            node.rename("div");
        }
    }
    let mains = document.select(&format!(":is({MAIN}):not(:is({MAIN}) *)"));
    if mains.nodes().iter().map(NodeRef::normalized_char_count).sum::<usize>() < MIN_MAIN_CHARS {
        return document.html().into();
    }
    mains.nodes().iter().map(|main| main.html().to_string()).collect()
}

fn keep_content_that_looks_like_clutter(document: &Document) {
    document.select(":is(h1, h2, h3, h4, h5, h6, th, dt, [role=heading], [role=columnheader]) button").rename("x-span");
    document.select(&format!(":is({MAIN}, article) aside, blockquote footer")).rename("div");
    for node in document.select(WORD_PICTURES).nodes() {
        let title = || node.children_it(false).find(|child| child.has_name("title")).map(|title| title.text());
        if let Some(label) = node.attr("alt").or_else(|| node.attr("aria-label")).or_else(title) {
            node.rename("x-span");
            node.set_text(format!(" {label} "));
        }
    }
}

fn is_hidden(node: &NodeRef) -> bool {
    let style = node.attr_or("style", "").replace(' ', "").to_ascii_lowercase();
    node.attr("hidden").is_some_and(|until| &*until != "until-found")
        || style.contains("display:none")
        || style.contains("visibility:hidden")
}

/// React sends a slow part of a page at its end, as a hidden segment `S:1`. A script then moves it to the placeholder
/// `P:1`, or to the boundary `B:1`, where it replaces a fallback such as "Loading".
fn place_streamed_segments(document: &Document) {
    // Without a `<body>` tag, a boundary at the very start is parsed into the head, apart from its fallback.
    if let (Some(body), Some(first)) = (document.body(), document.select_single("head > template[id]").get(0)) {
        body.prepend_child(first);
    }
    let templates = document.select("template[id]");
    let places: HashMap<_, _> =
        templates.nodes().iter().map(|node| (node.attr_or("id", "").to_string(), node)).collect();
    for segment in document.select("[id*='S:']").nodes() {
        let id = segment.attr_or("id", "");
        let place = ["B:", "P:"].iter().find_map(|kind| places.get(&id.replace("S:", kind)));
        // A segment of table rows is wrapped in a hidden table.
        let wrapper = std::iter::once(*segment).chain(segment.ancestors_it(Some(3))).find(|it| it.has_attr("hidden"));
        let Some(wrapper) = wrapper else { continue };
        // React sends outer segments first. Any other order could make the tree circular or too deep.
        let is_shown = |place: &&&NodeRef| {
            let ancestors = place.ancestors(None);
            ancestors.len() < MAX_DEPTH && !ancestors.iter().any(|it| it.has_attr("hidden"))
        };
        let Some(place) = place.filter(is_shown) else {
            wrapper.remove_attr("hidden");
            continue;
        };
        if place.attr_or("id", "").contains("B:") {
            remove_fallback(place);
        }
        segment.children().iter().for_each(|child| place.insert_before(child));
    }
}

/// Comments mark where boundaries start (`$`, `$?` or `$!`) and end (`/$`).
fn remove_fallback(boundary: &NodeRef) {
    let mut depth = 0;
    while let Some(node) = boundary.next_sibling() {
        depth += node.query_or(0, |node| match &node.data {
            NodeData::Comment { contents } => i32::from(contents.starts_with('$')) - i32::from(&**contents == "/$"),
            _ => 0,
        });
        if depth < 0 || node.has_attr("hidden") {
            break;
        }
        node.remove_from_parent();
    }
}

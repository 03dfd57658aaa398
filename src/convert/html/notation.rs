//! Writes out what a page says by position alone, so that no number changes when the layout is gone.

use dom_query::{Document, NodeRef};

const CURRENCY_SIGNS: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺'];
/// Outside code, where such elements only colour the text.
const INLINE: &str =
    ":is(x-span, x-a, x-b, x-strong, x-i, x-em, x-small, bdi, data, ins, label, time):not(pre *, x-code *)";
const OPERANDS: &str = "sup:not(pre *), :is(mfrac, msup, msub, msubsup, munder, munderover, mroot) > *";
/// A selector, and the text before and after what it matches.
const MARKS: &[(&str, &str, &str)] = &[
    ("mfrac", "(", ")"),
    ("mfrac > :nth-child(2)", "/", ""),
    ("msup > :nth-child(2), :is(msubsup, munderover) > :nth-child(3)", "^", ""),
    (":is(msub, msubsup, munder, munderover) > :nth-child(2)", "_", ""),
    ("msqrt", "√(", ")"),
    ("mroot > :nth-child(2)", "^(1/", ")"),
    ("mtd, [role=cell], [role=gridcell], [role=columnheader], [role=rowheader]", "", " "),
    ("mtr", "[", "]"),
];

pub fn write_out(document: &Document) {
    let text = |text: &str| document.tree.new_text(text);
    for node in document.select(INLINE).nodes() {
        if node.prev_sibling().is_some_and(|it| it.is_element() && would_merge(&it.text(), &node.text())) {
            node.insert_before(&text(" "));
        }
    }
    for lower in document.select("sub").nodes() {
        let Some(before) = lower.prev_sibling() else { continue };
        let is_fraction = matches!(before.text().trim(), "⁄" | "/");
        if let Some(upper) = before.prev_sibling().filter(|it| is_fraction && it.has_name("sup")) {
            upper.rename("x-span");
            upper.insert_before(&text(" "));
        } else if before.text().ends_with(|c: char| c.is_ascii_digit()) {
            lower.insert_before(&text("_"));
        }
    }
    for node in document.select(OPERANDS).nodes().iter().filter(|node| needs_brackets(node)) {
        node.prepend_child(&text("("));
        node.append_child(&text(")"));
    }
    for (selector, open, close) in MARKS {
        for node in document.select(selector).nodes() {
            node.insert_before(&text(open));
            node.insert_after(&text(close));
        }
    }
}

/// Styles, not spaces, often set a number apart from the next number or word.
fn would_merge(left: &str, right: &str) -> bool {
    let meeting = left.chars().next_back().zip(right.chars().next());
    let is_merge = |number: char, other: char| number.is_ascii_digit() && (other.is_alphanumeric() || other == '%');
    is_price(right) || meeting.is_some_and(|(a, b)| b != '%' && (is_merge(a, b) || is_merge(b, a)))
}

fn is_price(text: &str) -> bool {
    let amount = text.strip_prefix(CURRENCY_SIGNS).or(text.strip_suffix(CURRENCY_SIGNS));
    amount.is_some_and(|amount| amount.starts_with(|c: char| c.is_ascii_digit()))
}

/// Not a number, a word, a sign or a footnote's `[1]`.
fn needs_brackets(node: &NodeRef) -> bool {
    let text = node.text();
    let text = text.trim().trim_start_matches(['-', '−']);
    let is_word = node.has_only_text() && text.chars().all(char::is_alphabetic);
    text.chars().nth(1).is_some() && !is_word && !text.starts_with('[') && text.parse::<f64>().is_err()
}

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn page(html: impl AsRef<[u8]>) -> Page {
    convert(html.as_ref(), None, &"https://site.test/docs/a".parse().unwrap())
}

#[test]
fn structure_becomes_markdown() {
    let page = page(
        "<title>Tom &amp; Jerry</title><h1>Cats</h1><p>See <a href='b?x=1&amp;y=2'>the <b>next</b> page</a>, \
         or <a href='#top'>go up</a>.<p>10<sup>3</sup> is <code>1e3</code>\
         <ol><li>one<ul><li>inner</ul><li>two</ol><pre>if a &lt; b:\n    go()</pre>\
         <table><tr><th>Name<th>Age<tr><td><p>Tom</p><td></table>",
    );
    assert_eq!(page.title, "Tom & Jerry");
    assert_eq!(
        page.text,
        "# Cats\n\nSee [the next page](https://site.test/docs/b?x=1&y=2), or go up.\n\n10^3 is `1e3`\n\
         1. one\n  - inner\n2. two\n\n```\nif a < b:\n    go()\n```\n\n| Name | Age |\n|---|---|\n| Tom | |"
    );
}

#[test]
fn what_a_reader_would_not_read_is_left_out() {
    let page = page(
        "<style>p { x: '<p>' }</style><script>if (a<b) write('<p>no')</script><nav><a href=/>Home</a></nav>\
         <p hidden>no<p>Yes<span style='display: none'>no</span><!-- no --><svg><title>no</title></svg>\
         <a href='javascript:go()'>!</a><a href=/logo><img src=x></a><footer>no",
    );
    assert_eq!((&*page.title, &*page.text), ("", "Yes!"));
}

#[test]
fn main_stands_for_the_page_unless_it_is_a_shell() {
    let words = "word ".repeat(30);
    assert_eq!(page(format!("<div>Menu</div><main>{words}</main>Legal")).text, words.trim());
    assert_eq!(page("<main>Loading</main>The story").text, "Loading\n\nThe story");
}

#[test]
fn a_charset_declared_in_the_page_is_honoured() {
    assert_eq!(page(b"<meta charset=iso-8859-1>K\xf6ln").text, "Köln");
    assert_eq!(page(b"<meta http-equiv=Content-Type content='text/html; charset=Shift_JIS'>\x93\x8c").text, "東");
}

#[test]
fn text_below_any_depth_of_nesting_is_kept() {
    for tag in ["<div>", "<blockquote>", "<ul><li>", "<b>", "<table><tr><td>"] {
        let page = page(tag.repeat(5_000) + "deep");
        assert!(page.text.contains("deep") && page.text.len() < 2_000, "{tag}");
    }
}

#[test]
fn links_cannot_multiply_a_page_without_bound() {
    let page = page(format!("<base href=/{}/>{}", "a".repeat(1_900), "<a href=b>c</a>".repeat(2_000)));
    assert!(!page.whole && page.text.len() < MAX_TEXT_BYTES + 2 * MAX_URL_BYTES);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_tags_loses_a_word(tags in prop::collection::vec((any::<bool>(), select(&[
        "p", "div", "a href=x", "ul", "ol", "li", "table", "tr", "td", "pre", "code", "h2", "br", "sup",
    ][..])), 0..40)) {
        let html: String = tags.iter().map(|(end, tag)| format!("<{}{tag}>é", if *end { "/" } else { "" })).collect();
        prop_assert_eq!(page(html).text.matches('é').count(), tags.len());
    }
}

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn page(html: impl AsRef<[u8]>) -> WebPage {
    WebPage::convert(html.as_ref(), None, None, &"https://site.test/docs/a".parse().unwrap())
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
        "# Cats\n\nSee [the next page](https://site.test/docs/b?x=1&y=2), or go up.\n\n10^3 is `1e3`\n\n\
         1. one\n   - inner\n2. two\n\n```\nif a < b:\n    go()\n```\n\n| Name | Age |\n|---|---|\n| Tom |  |"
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
fn text_is_not_escaped_and_code_keeps_its_backslashes() {
    let text = r"AT&T: $5 * 2, user_id [1] ~3 C:\dir\*.txt https://a.test/x_y";
    assert_eq!(page(format!("<p>{}", text.replace('&', "&amp;"))).text, text);
    let code = page(r"<p><code>\.\\_</code><pre><code><b>a</b>\.\\_<br>b</code></pre>").text;
    assert_eq!(code, "`\\.\\\\_`\n\n```\na\\.\\\\_\nb\n```");
}

#[test]
fn prices_stay_apart_and_an_old_one_is_struck() {
    for old in ["<del>$80</del>", "<s>$80</s>", "<span style='text-decoration: line-through'>$80</span>"] {
        assert_eq!(page(format!("<p>Now{old}<ins>$60</ins>")).text, "Now ~~$80~~ $60");
    }
    assert_eq!(page("<span>$80</span><span>$60</span> <span>$</span><span>5</span>").text, "$80 $60 $5");
}

#[track_caller]
fn assert_reads(cases: &[(&str, &str)]) {
    let (read, expected): (Vec<_>, Vec<_>) = cases.iter().map(|(html, text)| (page(html).text, *text)).unzip();
    assert_eq!(read, expected);
}

#[test]
fn content_in_the_markup_of_clutter_is_kept() {
    let words = "word ".repeat(30);
    assert_reads(&[
        ("<h3><button>Returns?</button></h3>No.<button>Share</button>", "### Returns?\n\nNo."),
        (
            "<table><tr><th><button>SSO</button><td><img alt=No><td><svg><title>Yes</title></svg></table>",
            "| SSO | No | Yes |\n|---|---|---|",
        ),
        ("<main>Run it.<aside>It erases data.</aside></main><aside>Ads</aside>", "Run it.\n\nIt erases data."),
        (&format!("<div class='layout sidebar'><p class=navbar>Menu<p>{words}</div>"), words.trim()),
        (&format!("<div class=sidebar>{words}</div><div class=sidebar><main>{words}</main></div>"), words.trim()),
        (&format!("<div class=sidebar>{words}</div>{words}"), words.trim()),
        ("So <span class=mwe-math-element><img alt='E=mc^2'></span> holds<img alt=Logo>", "So E=mc^2 holds"),
    ]);
}

#[test]
fn numbers_keep_their_values() {
    assert_reads(&[
        ("<span>CHF 80</span><span>CHF 60</span>", "CHF 80 CHF 60"),
        ("<span role=cell>12</span><span role=cell>34</span><span role=cell>-5</span>", "12 34 -5"),
        ("<b>Qty</b><span>2</span><span>%</span> <code><span>1</span><span>u8</span></code>", "Qty 2% `1u8`"),
        ("2<sup>n+1</sup> 10<sup>-3</sup> 101<sub>2</sub> H<sub>2</sub>O", "2^(n+1) 10^-3 101_2 H2O"),
        ("1<span><sup>1</sup>⁄<sub>2</sub></span>", "1 1⁄2"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac><msup><mi>r</mi><mn>2</mn></msup></math>", "(1/2)r^2"),
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msqrt><mn>2</mn></msqrt></mfrac>", "((a+1)/√(2))"),
    ]);
}

#[test]
fn a_cell_stays_under_its_heading() {
    let table = "<table><caption>Trains</caption><thead><tr><th rowspan=2>Line<th colspan=2>Departs<tr><th>Sat<th>Sun\
        <tbody><tr><th rowspan=0>A|B<td>8<td rowspan=9>none<tr><td><ul><li>9<li>10</ul><tbody><tr><td colspan=3>Note";
    assert_eq!(
        page(table).text,
        "Trains\n\n| Line | Departs | Departs |\n|---|---|---|\n| Line | Sat | Sun |\n| A\\|B | 8 | none |\n\
         | A\\|B | 9 10 | none |\n| Note |"
    );
    let layout = page("<table><tr><td><h1>Fares</h1><td><table><tr><td>Day<td>5</table></table>");
    assert_eq!(layout.text, "# Fares\n\n| Day | 5 |\n|---|---|");
}

#[test]
fn what_react_streamed_takes_the_place_of_its_fallback() {
    let intro = "word ".repeat(30);
    let page = page(format!(
        "<main><p>{intro}</p><!--$?--><template id=B:0></template><p>Loading</p><!--$-->…<!--/$--><!--/$--><p>End</main>\
         <div hidden id=S:0><table><tr><th>Item</tr><template id=P:1></template></table></div>\
         <table hidden><tbody id=S:1><tr><td>Tea</table><div hidden id=menu>no</div>"
    ));
    assert_eq!(page.text, format!("{}\n\n| Item |\n|---|\n| Tea |\n\nEnd", intro.trim()));
    assert_eq!(self::page("<div hidden id=S:0>Own<template id=B:0></template></div>").text, "Own");
}

#[test]
fn a_listing_keeps_every_item_beside_its_prose() {
    let card = |n| format!("<li><a href=/p/{n}><img src=x><h3>Tea {n}</h3><span>${n}.50</span></a>");
    let prose = "<p>Our teas, picked by hand, come from small gardens, and keep for a year.".repeat(30);
    let text = page(format!("<ul>{}</ul><article>{prose}</article>", String::from_iter((0..40).map(card)))).text;
    assert!((0..40).all(|n| text.contains(&format!("- [Tea {n} ${n}.50](https://site.test/p/{n})"))), "{text}");
}

#[test]
fn only_a_refresh_that_stands_for_a_redirect_is_one() {
    let moved = |html: String| page(html).moved_to.map(|url| url.path().to_owned());
    let meta = |content: &str| format!("<meta http-equiv=Refresh content=\"{content}\">");
    for content in ["0;url=/new", "5; URL='/new'", "0, url = /new#top", "0;/new"] {
        assert_eq!(moved(meta(content) + "Moved.").as_deref(), Some("/new"), "{content}");
    }
    for content in ["30", "0;url=", "0;url=a", "900;url=/logout", "0;url=javascript:go()"] {
        assert_eq!(moved(meta(content)), None, "{content}");
    }
    let story = "word ".repeat(300);
    assert_eq!(moved(meta("10;url=/next") + &story), None);
    assert_eq!(moved(format!("<noscript>{}</noscript>{story}", meta("0;url=/enable-scripts"))), None);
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
    let page = page(format!("<base href=/{}/>{}", "a".repeat(1_900), "<p><a href=b>c</a>".repeat(2_000)));
    assert!(!page.whole && page.text.len() <= MAX_TEXT_BYTES);
}

#[test]
fn spans_and_unclosed_tags_cannot_either() {
    let spans = page(format!("<table>{}", "<tr><td rowspan=0 colspan=1000>x<td>y".repeat(2_000)));
    assert!(spans.text.len() <= MAX_TEXT_BYTES);
    let unclosed: String = (0..100).map(|n| format!("<b id={n}>")).collect();
    let (document, _) = parse(&format!("<p>{unclosed}{}", "<p>x".repeat(1_000)));
    assert!(document.select("*").length() < 1_200);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_tags_loses_a_word(tags in prop::collection::vec((any::<bool>(), select(&[
        "p", "div", "a href=x", "ul", "ol", "li", "table", "tr", "td", "pre", "code", "h2", "br", "sup",
        "th rowspan=1", "caption", "blockquote", "del", "span", "dd",
    ][..])), 0..40)) {
        let html: String = tags.iter().map(|(end, tag)| format!("<{}{tag}>é", if *end { "/" } else { "" })).collect();
        prop_assert_eq!(page(html).text.matches('é').count(), tags.len());
    }
}

use proptest::{prelude::*, test_runner::RngSeed};

use super::{evaluate, is_light};

fn assert_gives(cases: &[(&str, &str)]) {
    let results: Vec<_> = cases.iter().map(|(input, _)| (*input, evaluate(input).map(|output| output.text))).collect();
    let wrong: Vec<_> = results.iter().zip(cases).filter(|((_, got), (_, text))| got.as_deref() != Ok(text)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn assert_refuses(reason: &str, inputs: &[&str]) {
    for input in inputs {
        let result = evaluate(input);
        assert!(result.as_ref().is_err_and(|message| message.contains(reason)), "{input}: {result:?}");
    }
}

#[test]
#[rustfmt::skip]
fn integers_and_fractions_are_exact() {
    assert_gives(&[
        ("(121*3)+42", "405"), ("48213 * 977", "47104101"), ("2^64+1", "18446744073709551617"), ("0.1 + 0.2", "0.3"),
        ("1/3*3", "1"), ("-2/3", "-0.666666666666667 (exactly -2/3)"), ("1/1024", "0.0009765625"), ("-7 // 2", "-4"),
        ("-7 % 3", "2"), ("7 % -2", "-1"), ("-2**2", "-4"), ("2^3^2", "512"), ("2^-2", "0.25"), ("8^(2/3)", "4"),
        ("25!", "15511210043330985984000000"), ("comb(52, 5)", "2598960"), ("pow(3, 10^30, 7)", "4"),
        ("10^20/3", "33333333333333333333.333 (exactly 100000000000000000000/3)"), ("lcm(4, 6, 10)", "60"),
        ("1e-15 / 3", "3.33333333333333e-16 (exactly 1/3000000000000000)"), ("cbrt(-27)", "-3"),
    ]);
}

#[test]
#[rustfmt::skip]
fn it_reads_what_models_write() {
    assert_gives(&[
        ("15% of 80", "12"), ("100 * 15% + 3", "18"), ("200 * (1 + 5%)", "210"), ("1,000 * 3", "3000"),
        ("6 × 7 ÷ 2 − 1", "20"), ("3 x 4", "12"), ("3x4", "12"), ("2(3+4)", "14"), ("5² + √16 =", "29"),
        ("$1,299.50 * 2", "2599"), ("math.sqrt(1,000,000)", "1000"), ("gcd(120,360)", "120"), ("17 mod 5", "2"),
        ("max([1, 5, 3])", "5"), ("max((1+2)*3, 4)", "9"), ("0xff + 1_000", "1255"), ("1.5 million / 3", "500000"),
        ("round(2/3, 2)", "0.67"), ("6 / 2 million", "0.000003"),
    ]);
}

#[test]
#[rustfmt::skip]
fn inexact_results_show_only_good_digits() {
    assert_gives(&[
        ("sin(pi/2)^2", "1"), ("ln(e)^2 + 1", "2"), ("sin(pi)", "0"), ("cos(60°)", "0.5"), ("sqrt(2)^2", "2"),
        ("sqrt(2)", "1.4142135623731"), ("(1+0.05/365)^(365*30)", "4.4812286885245"), ("floor(log10(1000))", "3"),
        ("sqrt(2)^2 - 2", "0 (to 13 decimal places)"), ("asin(0.5) to deg", "30 deg"), ("sin(-30 deg)", "-0.5"),
        ("floor(log10(1000!))", "2567"), ("exp(50)", "5.18470552858707e21"),
    ]);
    assert_refuses("precision", &["sqrt(10^30+1) - 10^15", "sin(10^30)", "floor(sqrt(2)^2)"]);
}

#[test]
#[rustfmt::skip]
fn units_convert_and_combine() {
    assert_gives(&[
        ("5 kg * 9.81 m/s^2 * 10 m to J", "490.5 J"), ("5 kg * 9.81 m/s² * 10 m", "490.5 J"),
        ("100 km / 2 hours", "50 km/hours"), ("30% of 8 miles", "2.4 miles"), ("5 in in cm", "12.7 cm"),
        ("-40 °C to °F", "-40 °F"), ("212 F in C", "100 C"), ("25 degrees Celsius to K", "298.15 K"),
        ("1 km / 2 m/s", "500 s"), ("1 GiB to MB", "1073.741824 MB"), ("1 km + 500 m", "1.5 km"),
        ("1 km / 1 m", "1000"), ("2 kW * 3 h to kWh", "6 kWh"), ("sqrt(16 m^2)", "4 m"),
        ("1 gal to L", "3.785411784 L"),
        ("72 km/h to m/s", "20 m/s"), ("3 years to months", "36 months"), ("1 GB / 100 Mbps", "80 s"),
    ]);
    assert_refuses("converted", &["1 kg + 1 m", "1 year to days", "20 °C * 2", "5 m + 3"]);
}

#[test]
fn two_readings_get_a_message_instead_of_a_guess() {
    assert_refuses("ambiguous", &["6/2(1+2)", "1/2pi", "80 + 15%", "log(100)", "max(1,000, 2)", "1/2 kg", "7%-2"]);
    assert_refuses("comma", &["1,5 + 2", "1.000,5", "0,125 * 8", "1234,567"]);
    assert_refuses("half-way", &["round(2.5)"]);
    assert_refuses(
        "",
        &["", "1 000", "5!!", "2x + 1", "1 << 3", "$5 + €5", "(-8)^(1/3)", "5 ft 11 in", "5 mb", "1.2.3"],
    );
    assert_refuses("zero", &["1/0", "5 % 0", "0^-1", "tan(pi/2)"]);
}

#[test]
#[rustfmt::skip]
fn iso_dates_give_days_and_move_by_days() {
    assert_gives(&[
        ("2027-12-25 - 2027-01-04", "355 days"), ("2027-01-04-2027-01-05", "-1 day"),
        ("2028-03-01 − 2028-02-28", "2 days"),
        ("(2027-12-27 - 2027-01-04) / 7", "51"), ("2027-12-27 - 2027-01-04 to weeks", "51 weeks"),
        ("2027-12-25 - 2027-01-04 + 1", "356"), ("abs(2027-01-04 - 2027-01-14) * $45", "450"),
        ("2027-01-04 + 30 days", "2027-02-03"), ("2027-01-04 - 2 weeks + 1 day", "2026-12-22"),
        ("2027-01-04+3*2 weeks", "2027-02-15"), ("(2027‑12‑25 – 2027‑01‑04) days", "355 days"),
    ]);
    assert_refuses("whole days", &["2027-01-04 + 30", "2027-01-31 + 1 month", "2027-01-04 + 36 h"]);
    assert_refuses("9999", &["2027-01-04 + 10^30 days", "2027-01-04 - 800000 days"]);
    assert_eq!(evaluate("2027-12-25 - 2027-01-04").unwrap().number.as_deref(), Some("355"));
}

#[test]
#[rustfmt::skip]
fn other_dates_and_times_are_not_taken_for_arithmetic() {
    assert_refuses("YYYY-MM-DD", &[
        "12/25/2027 - 01/04/2027", "25/12/2027", "25-12-2027 - 4-1-2027", "25.12.2027 - 4.1.2027", "2027/12/25 + 30",
        "2027/1/4 + 30", "2027-1-4 + 30", "7/4/1776 - 1/1/1700",
        "2027-1-4 - 2026-3-5", "12/25/27 - 11/14/27", "12-25-27 - 11-14-27", "2027-12 - 2026-11",
        "12/2027 - 3/2025", "12/25 - 01/04", "2027-02-30 - 2027-01-04", "2027-25-12", "2027-12-25", "2027-12-25 * 2",
        "2027-12-25 + 2027-01-04", "2027-12-25 - 2027-01-04 / 7", "Dec 25 - Jan 4", "2027-12-25 - today",
        "12/25/2027-11/14/2027", "25-12-2027-14-11-2027", "2027-12-25 - 1/4/2027",
    ]);
    assert_refuses("10 h + 30 min", &["17:45 - 10:30", "09:30 + 1", "5pm - 2pm", "9 AM + 3 h", "2027-01-04T10:30"]);
    assert_gives(&[
        ("2027 - 12 - 25", "1990"), ("2027-1985", "42"), ("100-20-5", "75"), ("2000/4/5", "100"), ("30-10-15", "5"),
        ("2000/10 + 2100/12", "375"), ("1/2 + 3/4", "1.25"), ("154 pm to nm", "0.154 nm"), ("1e-05 * 10", "0.0001"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_comma_in_a_call_is_read_only_where_it_has_one_reading() {
    assert_refuses("ambiguous", &[
        "sum($1,200,$3,450)", "sum(1,200,3,450)", "mean(12,500,13,750)", "max($1,200)", "sum(1,200+300)", "log(1,500)",
        "min([1,200,950])", "max(1,5, 2,5)", "pow(1,500,2)", "sum(1,200, 3,450)", "max(1,050,2)",
    ]);
    assert_gives(&[
        ("round(45,500/125)", "364"), ("round($1,234.567, 2)", "1234.57"), ("round(1,234.567,2)", "1234.57"),
        ("sum(100,200,300)", "600"), ("max((100,200))", "200"), ("comb(101,100)", "101"), ("mod(2^10,100)", "24"),
        ("sum(1,2,3)", "6"), ("sum(1200,345)", "1545"), ("max(2, sqrt(1,000,000))", "1000"),
        ("mean(85, 100, 91)", "92"),
    ]);
}

#[test]
#[rustfmt::skip]
fn percentages_and_scales_apply_to_what_was_meant() {
    assert_refuses("ambiguous", &[
        "20%(150+50)", "20% (150+50)", "15% 80", "20%sqrt(4)", "1/2 million", "3 / 4 billion", "$3/2 Million",
        "1/2% of 80", "50 / 25% of 200", "3 of 12", "50K * 12", "2B / 4", "1.5M * 2", "$50K + 20K", "$500 * 2m",
        "₹5L * 2",
        "$100 - (20%)",
    ]);
    assert_gives(&[
        ("$50K * 12", "600000"), ("$2B / 4", "500000000"), ("£1.5m + £250k", "1750000"), ("$3 bn / $2MM", "1500"),
        ("50K € * 2", "100000"), ("$1.2T / 300 million", "4000"), ("50k * 12", "600000"), ("(1/2) million", "500000"),
        ("3 million / 2 million", "1.5"), ("17%5", "2"), ("200 % (3+4)", "4"), ("(2+9)%(3+4)", "4"), ("1/3 of 90", "30"),
        ("20% times 50", "10"), ("500/5%", "10000"), ("300K to C", "26.85 C"), ("50 K * 2", "100 K"),
        ("5m * 2", "10 m"),
        ("$5 x 3", "15"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_case_of_a_unit_counts_where_it_changes_the_size() {
    assert_gives(&[
        ("5 MWatts to W", "5000000 W"), ("5 mWatts to W", "0.005 W"), ("2 MOhms to ohm", "2000000 ohm"),
        ("2000 Calories to kJ", "8368 kJ"), ("1 kcal to cal", "1000 cal"), ("500 calories * 7", "3500 calories"),
        ("5 Kilometers to METERS", "5000 METERS"), ("16 Mbits to MB", "2 MB"), ("3 Feet to in", "36 in"),
    ]);
    assert_refuses("no variables", &["70 kg * g"]);
    assert_refuses("write kcal", &["2000 calories to kJ", "2000 CALORIES to kJ", "1 kJ + 5 cals"]);
    assert_refuses("not understood", &["5 MWATTS to W", "5 MBps to Mbps", "5 mPas to Pa", "5 CAL to J"]);
}

#[test]
#[rustfmt::skip]
fn a_look_alike_is_refused_and_its_plain_neighbour_is_not() {
    assert_refuses("ambiguous", &[
        "250 ML to cups", "500 Mg to g", "1 L to Ml", "20 % (150+50)", "1/2k", "3/4 bn", "€1.200 * 12", "1.200 € * 12",
        "sum(1,200,50)", "sum(500,1,200)", "sum(120,500,98,750)", "sum(12,500,950,13,750)", "sum(1,200)",
    ]);
    assert_refuses("YYYY-MM-DD", &["12/25 - 11/14", "25/12 - 4/1", "3/15 - 1/20", "12/25/27", "12-25-27"]);
    assert_gives(&[
        ("mean(85,90,100,85)", "90"), ("sum(10,20,100)", "130"), ("sum(120,95,130)", "345"), ("sum(45,120,300)", "465"),
        ("sum((-2.5),20,100)", "117.5"), ("100/5/2", "10"), ("11/16 - 3/8", "0.3125"), ("7/20 - 1/4", "0.1"),
        ("€100 * 1.075", "107.5"), ("€0.125 * 8", "1"), ("$3.459 * 10", "34.59"), ("2 megaL to L", "2000000 L"),
    ]);
}

#[test]
fn oversized_work_is_refused_before_it_is_done() {
    assert_refuses("too large", &["10^10^10", "9**9**9**9", "(10^9)!", "1e999999999", "comb(10^9, 10^8)", "2^99999"]);
    assert_refuses("nested", &[&"(".repeat(5000), &"-".repeat(5000), &"2^".repeat(5000)]);
    assert_refuses("longer", &[&"1+".repeat(7000)]);
    assert!(is_light("(121*3)+42") && !["9**9", "9^9", "9!", "1e9"].into_iter().any(is_light));
}

#[test]
fn the_exact_number_is_given_where_the_text_is_not_one() {
    let numbers = ["1/3", "1/4", "1 m / 3"].map(|input| evaluate(input).unwrap().number);
    assert_eq!(numbers, [Some("1/3".into()), None, None]);
}

/// Bracketed integer expressions with their values.
fn sums() -> impl Strategy<Value = (String, i128)> {
    let leaf = (-999..999i128).prop_map(|n| (format!("({n})"), n));
    leaf.prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), 0..5, inner).prop_map(|((left, a), operator, (right, b))| match operator {
            0 => (format!("({left} + {right})"), a + b),
            1 => (format!("({left} × {right})"), a * b),
            2 if b > 0 => (format!("({left} // {right})"), a.div_euclid(b)),
            3 if b > 0 => (format!("({left} % {right})"), a.rem_euclid(b)),
            _ => (format!("({left} - {right})"), a - b),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn integer_arithmetic_matches_the_machine((expression, value) in sums()) {
        prop_assert_eq!(evaluate(&expression).unwrap().text, value.to_string());
    }

    #[test]
    fn a_result_reads_back_as_itself(a in -99_999..99_999i32, b in 1..9_999) {
        let output = evaluate(&format!("{a}/{b}")).unwrap();
        let literal = output.number.unwrap_or(output.text);
        prop_assert_eq!(evaluate(&format!("({literal}) * {b}")).unwrap().text, a.to_string());
    }

    #[test]
    fn a_date_plus_days_is_that_many_days_later(
        year in 1900..2200, month in 1..=12, day in 1..=28, days in -99_999..99_999i32,
    ) {
        let start = format!("{year}-{month:02}-{day:02}");
        let end = evaluate(&format!("{start} + {days} days")).unwrap().text;
        prop_assert_eq!(evaluate(&format!("{end} - {start}")).unwrap().number, Some(days.to_string()));
    }

    #[test]
    fn grouped_amounts_are_summed_or_refused(
        amounts in prop::collection::vec((1..100i32, 0..1000i32), 1..5),
        comma in prop::sample::select(vec![",", ", "]),
    ) {
        let written: Vec<_> = amounts.iter().map(|(thousands, rest)| format!("{thousands},{rest:03}")).collect();
        let total: i32 = amounts.iter().map(|(thousands, rest)| thousands * 1000 + rest).sum();
        prop_assert_eq!(evaluate(&written.join(" + ")).unwrap().text, total.to_string());
        if let Ok(output) = evaluate(&format!("sum({})", written.join(comma))) {
            prop_assert_eq!(output.text, total.to_string());
        }
    }

    #[test]
    fn any_text_gives_a_number_or_a_message(text in r"([0-9]{1,3}|[-+*/^%!(),. ²⁻√°é$€K:]|2027|pi|e|km|in|to|max\(|ln\(){0,14}") {
        match evaluate(&text) {
            Ok(output) => prop_assert!(output.text.split(' ').next().unwrap().parse::<f64>().is_ok()),
            Err(message) => prop_assert!(!message.is_empty()),
        }
    }
}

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
        ("1 km / 1 m", "1000"), ("2 kW * 3 h to kWh", "6 kWh"), ("sqrt(16 m^2)", "4 m"), ("1 gal to L", "3.785411784 L"),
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
    fn any_text_gives_a_number_or_a_message(text in r"([0-9]{1,3}|[-+*/^%!(),. ²⁻√°é]|pi|e|km|in|to|max\(|ln\(){0,14}") {
        match evaluate(&text) {
            Ok(output) => prop_assert!(output.text.split(' ').next().unwrap().parse::<f64>().is_ok()),
            Err(message) => prop_assert!(!message.is_empty()),
        }
    }
}

//! Settles whether a comma between digits groups thousands or separates a function's arguments.

use super::{CalcResult, functions};

/// An open bracket, and the commas directly in it so far.
#[derive(Default)]
pub struct Bracket<'a> {
    /// The function whose arguments it holds, if that takes several.
    function: Option<&'a str>,
    /// The expression from just after the bracket.
    inside: &'a str,
    commas: usize,
    has_spaced_comma: bool,
    has_tight_comma: bool,
    /// Whether a comma that was read as a separator could also group thousands.
    is_doubtful: bool,
}

impl<'a> Bracket<'a> {
    pub fn after_word(word: &'a str, inside: &'a str) -> Self {
        Self { function: functions::takes_several(word).then_some(word), inside, ..Self::default() }
    }

    /// A bracket that opens straight after this one, as in `max([1, 2])`.
    pub fn nested(&self, inside: &'a str) -> Self {
        Self { function: self.function, inside, ..Self::default() }
    }

    /// Reads a comma that has three digits after it. If it separates arguments, `close` checks that it can only do so.
    pub fn groups_thousands(&mut self) -> bool {
        // Nobody rounds to a hundred places.
        let groups = self.function.is_none() || self.is("round");
        self.is_doubtful |= !groups;
        groups
    }

    pub fn add_separator(&mut self, after: &str) {
        self.commas += 1;
        self.has_spaced_comma |= after.starts_with(char::is_whitespace);
        self.has_tight_comma |= after.starts_with(|c: char| c.is_ascii_digit());
    }

    /// `rest` is the expression after the closing bracket.
    pub fn close(self, rest: &str, has_money: bool) -> CalcResult<()> {
        let arguments = self.inside[..self.inside.len() - rest.len()].trim_matches(['(', '[', ']', ')']);
        // `gcd(12,360)` would have one argument if its comma grouped thousands.
        let is_pair = self.commas == 1 && !self.is("sum") && !self.is("log");
        let is_even_list = arguments.split(',').all(|it| matches!(it.parse(), Ok(100..=999)) && it.len() == 3);
        let is_list = || is_pair || is_even_list || (self.commas > 1 && is_grouping_far_fetched(arguments));
        let has_two_readings = self.is_doubtful && (has_money || !is_list());
        if self.function.is_some() && (has_two_readings || (self.has_spaced_comma && self.has_tight_comma)) {
            return Err(AMBIGUOUS.into());
        }
        Ok(())
    }

    fn is(&self, name: &str) -> bool {
        self.function.is_some_and(|function| function.eq_ignore_ascii_case(name))
    }
}

/// Whether thousands would make the numbers far less alike in size, as with 85 and 90,100 for `85,90,100`.
fn is_grouping_far_fetched(arguments: &str) -> bool {
    let numbers = arguments.split(',').map(|it| it.trim_matches(['(', '-', ')']).parse());
    let Ok(numbers) = numbers.collect::<Result<Vec<f64>, _>>() else { return false };
    let spread =
        |all: &[f64]| all.iter().copied().fold(1.0, f64::max) / all.iter().copied().fold(f64::MAX, f64::min).max(1.0);
    // Numbers of up to two groups, then of up to three.
    [1e3, 1e6].into_iter().all(|limit| {
        let mut grouped = numbers.clone();
        grouped.dedup_by(|next, number| {
            let joins = *number < limit && number.fract() == 0.0 && (100.0..1e3).contains(next);
            *number = if joins { *number * 1e3 + *next } else { *number };
            joins
        });
        grouped.len() == 1 || spread(&grouped) > 10.0 * spread(&numbers)
    })
}

const AMBIGUOUS: &str = "a comma here is ambiguous: write arguments as in `sum(1200, 3.5)`, with a space after each \
                         comma and no comma in a number";

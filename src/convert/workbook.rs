//! Reads an Excel workbook a cell at a time. It runs only in the child process.
//!
//! `anydoc` leaves out hidden cells and formulas that were never calculated, and takes about 2 kB of memory for each cell.

use std::io::{self, BufRead, BufReader, Cursor};

use calamine::{Data, DataRef, Reader, SheetType, Xlsx, XlsxError};
use zip::ZipArchive;

/// Whether an `.xlsx` has a hidden row, column or sheet. Neither library tells of rows and columns.
pub(super) fn hides_cells(bytes: &[u8]) -> io::Result<bool> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    for index in 0..archive.len() {
        for tag in BufReader::new(archive.by_index(index)?).split(b'<') {
            if is_hidden(&String::from_utf8_lossy(&tag?)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn is_hidden(tag: &str) -> bool {
    let mut words = tag.split_whitespace();
    let marks = [r#"hidden="1""#, r#"hidden="true""#, r#"state="hidden""#, r#"state="veryHidden""#];
    matches!(words.next().and_then(|name| name.rsplit(':').next()), Some("row" | "col" | "sheet"))
        && words.any(|word| marks.iter().any(|mark| word.replace('\'', "\"").starts_with(mark)))
}

/// Whether a formula has no stored result, as in any workbook that openpyxl has saved.
pub(super) fn lacks_results(workbook: &mut Xlsx<Cursor<&[u8]>>) -> Result<bool, XlsxError> {
    for name in worksheet_names(workbook) {
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        while let Some(cell) = cells.next_cell_with_formula()? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn worksheet_names(workbook: &Xlsx<Cursor<&[u8]>>) -> Vec<String> {
    let worksheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    worksheets.map(|sheet| sheet.name.clone()).collect()
}

/// Each sheet is a heading and a table, with its values as they are stored. A formula stands in for a missing result.
pub(super) fn read(workbook: &mut Xlsx<Cursor<&[u8]>>) -> Result<String, XlsxError> {
    let mut text = String::new();
    for name in worksheet_names(workbook) {
        text += &format!("## {name}\n\n");
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        let (mut row, mut number, mut is_header) = (Vec::new(), 0, true);
        loop {
            let cell = cells.next_cell_with_formula()?;
            if !row.is_empty() && cell.as_ref().is_none_or(|cell| cell.pos.0 != number) {
                text += &format!("| {} |\n", row.join(" | "));
                if std::mem::take(&mut is_header) {
                    text += &format!("|{}\n", " --- |".repeat(row.len()));
                }
                row.clear();
            }
            let Some(cell) = cell else { break };
            let value = match (cell.value, cell.formula) {
                (DataRef::Empty, Some(formula)) => Data::String(format!("={formula}")),
                (value, _) => value.into(),
            };
            let (value, column) = (written(value), cell.pos.1 as usize);
            if !value.is_empty() {
                number = cell.pos.0;
                row.resize(row.len().max(column + 1), String::new());
                row[column] = value;
            }
        }
        text += "\n";
    }
    Ok(text)
}

fn written(value: Data) -> String {
    match value {
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}").replace(" 00:00:00", "")
        }
        other => other.to_string().replace('|', r"\|").replace(['\r', '\n'], " "),
    }
}

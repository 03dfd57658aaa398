//! Reads PDF and office documents through their libraries. It runs only in the child process.

use std::io::Cursor;

use anydoc::Format;
use calamine::{Reader, Xlsx};
use pdf_inspector::PdfError;

use super::{ConvertError, Document, Page, workbook};
use crate::domain::headline;

/// The service holds the text whole.
const MAX_TEXT_MIB: usize = 32;
/// About 50,000 cells.
const LARGE_WORKBOOK_BYTES: usize = 256 << 10;
const WITHOUT_HIDDEN_CELLS: &str = "Any hidden rows, columns and sheets are left out. A copy saved as .xlsx has them.";
const MAX_DETAIL_CHARS: usize = 120;
/// In points. It covers the largest page that a PDF can have.
const WHOLE_PAGE: [f32; 4] = [0.0, 0.0, 14_400.0, 14_400.0];

pub(super) fn is_extension(extension: &str) -> bool {
    Format::from_extension(extension).is_some_and(|format| format != Format::Csv)
}

/// `None` for bytes of no known format, such as a zip archive of other files.
pub(super) fn read(bytes: &[u8]) -> Result<Option<Document>, ConvertError> {
    let document = match Format::from_bytes(bytes) {
        Some(Format::Pdf) => pdf(bytes)?,
        Some(Format::Excel) => excel(bytes)?,
        // An encrypted Office file hides its format. Word's reader recognises any of them.
        None if !bytes.starts_with(b"\xd0\xcf") => return Ok(None),
        format => Document::unpaged(anydoc::to_markdown_bytes(bytes, format.unwrap_or(Format::Docx))?),
    };
    if document.pages.iter().map(|page| page.text.len()).sum::<usize>() > MAX_TEXT_MIB << 20 {
        return Err(ConvertError::TooLarge(format!("it holds more than {MAX_TEXT_MIB} MiB of text")));
    }
    Ok(Some(document))
}

/// `anydoc` shows values as the sheet formats them, but leaves out what is hidden or was never calculated.
fn excel(bytes: &[u8]) -> Result<Document, ConvertError> {
    let formatted = || anydoc::to_markdown_bytes(bytes, Format::Excel).map(Document::unpaged);
    let Some(mut book) = Xlsx::new(Cursor::new(bytes)).ok().filter(|book| !book.sheets_metadata().is_empty()) else {
        return Ok(Document { caveat: Some(WITHOUT_HIDDEN_CELLS.into()), ..formatted()? });
    };
    if bytes.len() > LARGE_WORKBOOK_BYTES
        || workbook::hides_cells(bytes).unwrap_or(true)
        || workbook::lacks_results(&mut book).unwrap_or(false)
    {
        return Ok(Document::unpaged(workbook::read(&mut book).map_err(corrupt)?));
    }
    Ok(formatted()?)
}

/// `anydoc` has the same reader, but gives no page numbers and refuses a whole file for one scanned page.
fn pdf(bytes: &[u8]) -> Result<Document, ConvertError> {
    let mut pages = pdf_inspector::extract_pages_markdown_mem(bytes, None)?.pages;
    let pictured: Vec<_> = pages.iter().filter(|it| it.needs_ocr).map(|it| (it.page, vec![WHOLE_PAGE])).collect();
    if !pictured.is_empty() {
        // The library lays out no text that lies on a picture, as on a slide or on a scan that has been through OCR.
        for found in pdf_inspector::extract_text_in_regions_mem(bytes, &pictured)? {
            let lines = found.regions.iter().filter(|it| !it.needs_ocr).flat_map(|it| it.text.lines());
            let lines: Vec<_> = lines.filter(|line| !line.starts_with("[Image:")).collect();
            pages[found.page as usize].markdown = lines.join("\n");
        }
    }
    let pages = pages.iter().map(|it| Page { number: Some(it.page + 1), text: it.markdown.trim().into() });
    let pages: Vec<_> = pages.filter(|page| !page.text.is_empty()).collect();
    if pages.is_empty() {
        return Err(if pictured.is_empty() { corrupt("it has no pages") } else { ConvertError::Scanned });
    }
    let numbers: Vec<_> = pictured.iter().map(|(index, _)| (index + 1).to_string()).collect();
    let numbers = headline(&numbers.join(", "), MAX_DETAIL_CHARS);
    let caveat = format!("These pages are scanned, blank or pictures, so their text may be missing: {numbers}.");
    Ok(Document { pages, caveat: (!pictured.is_empty()).then_some(caveat), ..Document::default() })
}

pub(super) fn corrupt(detail: impl ToString) -> ConvertError {
    ConvertError::Corrupt(headline(&detail.to_string(), MAX_DETAIL_CHARS))
}

impl From<PdfError> for ConvertError {
    fn from(error: PdfError) -> Self {
        if matches!(error, PdfError::Encrypted) { Self::Encrypted } else { corrupt(error) }
    }
}

impl From<anydoc::ConvertError> for ConvertError {
    fn from(error: anydoc::ConvertError) -> Self {
        match error {
            anydoc::ConvertError::Encrypted => Self::Encrypted,
            anydoc::ConvertError::ResourceLimit { limit: "max_entry_bytes" | "max_total_bytes", .. } => {
                Self::TooLarge("it unpacks to more than 128 MiB, as a zip bomb does".into())
            }
            anydoc::ConvertError::ResourceLimit { detail, .. } => Self::TooLarge(headline(&detail, MAX_DETAIL_CHARS)),
            other => corrupt(other),
        }
    }
}

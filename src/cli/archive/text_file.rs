//! Reads a text file as UTF-8, a buffer at a time.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, BufRead, BufReader, Cursor, Read},
    path::Path,
};

use anyhow::ensure;
use encoding_rs::{Decoder, DecoderResult, UTF_8};

/// Decodes UTF-8, or UTF-16 with a byte order mark.
pub(super) struct TextFile {
    file: BufReader<File>,
    /// None at the end of the file.
    decoder: Option<Decoder>,
    /// What is decoded and not yet read. A caller's buffer may be too small for a character.
    text: Cursor<String>,
    is_blank: bool,
}

impl TextFile {
    pub fn open(path: &Path, max_mib: u64) -> anyhow::Result<Self> {
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "not a file");
        ensure!(metadata.len() <= max_mib << 20, "larger than {max_mib} MiB");
        let (file, text) = (BufReader::new(File::open(path)?), Cursor::new(String::with_capacity(8 << 10)));
        Ok(Self { file, decoder: Some(UTF_8.new_decoder()), text, is_blank: true })
    }
}

impl Read for TextFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
            let Some(decoder) = &mut self.decoder else {
                return if self.is_blank { Err(io::Error::other("the file is empty")) } else { Ok(0) };
            };
            self.text.set_position(0);
            let (text, bytes) = (self.text.get_mut(), self.file.fill_buf()?);
            text.clear();
            let is_last = bytes.is_empty();
            let (result, read) = decoder.decode_to_string_without_replacement(bytes, text, is_last);
            self.file.consume(read);
            if matches!(result, DecoderResult::Malformed(..)) || text.contains('\0') {
                return Err(io::Error::other("not UTF-8 text: save the file as UTF-8"));
            }
            self.is_blank &= text.trim().is_empty();
            self.decoder.take_if(|_| is_last);
        }
        self.text.read(buffer)
    }
}

/// Counts `allowance` down, and ends early once that is used up. Its owner may raise it between reads.
pub(super) struct Metered<'a> {
    pub file: TextFile,
    pub allowance: &'a Cell<usize>,
}

impl Read for Metered<'_> {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        let read = if self.allowance.get() == 0 { 0 } else { self.file.read(text)? };
        self.allowance.set(self.allowance.get().saturating_sub(read));
        Ok(read)
    }
}

//! A short cut for the bulk of a stream: most chunks differ from the one before only in their piece of text.

/// The JSON of a chunk that held nothing but text, with the text left out.
#[derive(Default)]
pub struct Mould {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Mould {
    /// Takes the shape of `json`, whose text is `length` bytes at the address `start`. An escaped text is a copy
    /// that lies elsewhere, and leaves no mould.
    pub fn cast(&mut self, json: &[u8], (start, length): (usize, usize)) {
        self.clear();
        let offset = start.wrapping_sub(json.as_ptr().addr());
        if let Some((before, rest)) = json.split_at_checked(offset)
            && let Some(after) = rest.get(length..).filter(|after| !after.is_empty())
        {
            self.before.extend_from_slice(before);
            self.after.extend_from_slice(after);
        }
    }

    pub fn clear(&mut self) {
        self.before.clear();
        self.after.clear();
    }

    /// The text of `json`, if that is all that differs and it needs no decoding.
    pub fn text_of<'a>(&self, json: &'a [u8]) -> Option<&'a str> {
        let text = json.strip_prefix(&self.before[..])?.strip_suffix(&self.after[..])?;
        let is_plain = |byte: &u8| !matches!(byte, b'"' | b'\\' | ..b' ');
        let fits = !self.before.is_empty() && !text.is_empty() && text.iter().all(is_plain);
        fits.then(|| str::from_utf8(text).ok())?
    }
}

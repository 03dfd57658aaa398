//! Splits a body into lines, wherever the network cut it.

#[derive(Default)]
pub struct Lines {
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
}

impl Lines {
    /// Calls `each` with every line that `bytes` completes. Only a line that spans chunks is copied.
    pub fn push<E>(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() {
                each(&bytes[..end])?;
            } else {
                self.partial.extend_from_slice(&bytes[..end]);
                each(&self.partial)?;
                self.partial.clear();
            }
            bytes = &bytes[end + 1..];
        }
        self.hold(bytes);
        Ok(())
    }

    /// Keeps `bytes` for [`Self::rest`], line breaks and all.
    pub fn hold(&mut self, bytes: &[u8]) {
        self.partial.extend_from_slice(bytes);
    }

    /// What no line break has ended.
    pub fn rest(&self) -> &[u8] {
        &self.partial
    }
}

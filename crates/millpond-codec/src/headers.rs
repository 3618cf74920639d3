use std::fmt;

/// A record's headers: ordered, and a name can repeat.
///
/// ```
/// let mut headers = millpond_codec::Headers::new();
/// headers.push("trace", Some(b"one"));
/// headers.push("trace", Some(b"two"));
/// assert_eq!(headers.last("trace").and_then(|header| header.value), Some(&b"two"[..]));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers {
    /// Names and values end to end, so that reusing the list allocates nothing.
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    name_start: usize,
    value_start: usize,
    value_end: Option<usize>,
}

/// One of a record's [`Headers`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// Its name, which by convention is UTF-8.
    pub name: &'a [u8],
    /// Its value, which can be null.
    pub value: Option<&'a [u8]>,
}

impl Headers {
    /// No headers.
    pub const fn new() -> Self {
        Self { bytes: Vec::new(), spans: Vec::new() }
    }

    /// Adds a header at the end.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: Option<&[u8]>) {
        let name_start = self.bytes.len();
        self.bytes.extend_from_slice(name.as_ref());
        let value_start = self.bytes.len();
        self.bytes.extend_from_slice(value.unwrap_or_default());
        let value_end = value.map(|_| self.bytes.len());
        self.spans.push(Span { name_start, value_start, value_end });
    }

    /// The last header with this name.
    pub fn last(&self, name: impl AsRef<[u8]>) -> Option<Header<'_>> {
        self.iter().rfind(|header| header.name == name.as_ref())
    }

    /// All headers, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Header<'_>> + ExactSizeIterator {
        self.spans.iter().map(|span| Header {
            name: &self.bytes[span.name_start..span.value_start],
            value: span.value_end.map(|end| &self.bytes[span.value_start..end]),
        })
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Keeps only the first `len`.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if let Some(first_removed) = self.spans.get(len) {
            self.bytes.truncate(first_removed.name_start);
            self.spans.truncate(len);
        }
    }

    /// The memory that a copy takes.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.spans[..])
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Shows no value, since headers often carry tokens.
impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "{}: {} bytes", self.name.escape_ascii(), value.len()),
            None => write!(f, "{}: null", self.name.escape_ascii()),
        }
    }
}

//! Splits CSV into rows and cells, as RFC 4180 defines them.
//!
//! The `csv` crate is not used to read, because it hides two things that change verdicts: whether a cell was quoted,
//! and whether its quote was ever closed.

/// Where one cell lies in the text, without its quotes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    start: u32,
    end: u32,
    pub quoting: Quoting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Bare,
    Quoted,
    /// It is quoted, and has quotes inside, each written twice.
    Escaped,
}

impl Span {
    pub const EMPTY: Span = Span { start: 0, end: 0, quoting: Quoting::Bare };

    /// The cell as it stands in `text`.
    #[inline]
    pub fn raw(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }

    /// The cell's text, which is put in `buffer` if it has to be unescaped.
    #[inline]
    pub fn unescaped<'a>(self, text: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        let raw = self.raw(text);
        if self.quoting != Quoting::Escaped {
            return raw;
        }
        buffer.clear();
        buffer.resize(raw.len(), 0);
        // Every second quote is written over, with no branch to mispredict.
        let (buffer, mut length, mut quotes) = (buffer.as_mut_slice(), 0, 0);
        for &byte in raw {
            let is_quote = usize::from(byte == b'"');
            buffer[length] = byte;
            quotes += is_quote;
            length += 1 - (is_quote & quotes);
        }
        &buffer[..length]
    }
}

/// How a row ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowEnd {
    /// Where the next row begins.
    pub next: usize,
    /// How many line ends lie inside its quoted cells.
    pub inner_lines: u32,
    /// False for a last row that runs to the very end of the file.
    pub has_line_end: bool,
}

/// Why no row was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NoRow {
    /// The text ends before the row does, and the file has more.
    NeedsMore,
    UnclosedQuote,
    TextAfterQuote,
}

/// Finds rows in a stretch of a file, which is shorter than 4 GiB.
#[derive(Clone, Copy)]
pub(super) struct Splitter<'a> {
    pub text: &'a [u8],
    pub delimiter: u8,
    /// Whether the file ends where the text does.
    pub is_last: bool,
}

const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Sets the top bit of the first byte of `word` that is below `limit`. Later bytes may be marked wrongly.
#[inline(always)]
fn mark_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word & (EACH_BYTE * 0x80)
}

impl Splitter<'_> {
    /// Puts the cells of the row that begins at `at` in `cells`.
    #[inline]
    pub fn row(self, mut at: usize, cells: &mut Vec<Span>) -> Result<RowEnd, NoRow> {
        cells.clear();
        let mut inner_lines = 0;
        loop {
            if self.text.get(at) == Some(&b'"') {
                at = self.quoted_cell(at + 1, cells, &mut inner_lines)?;
            } else {
                let end = self.find(at, self.delimiter);
                cells.push(Span { start: at as u32, end: end as u32, quoting: Quoting::Bare });
                at = end;
            }
            let line_end = match self.text[at..] {
                [next, ..] if next == self.delimiter => {
                    at += 1;
                    continue;
                }
                [] | [b'\r'] if !self.is_last => return Err(NoRow::NeedsMore),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                [b'\n' | b'\r', ..] => 1,
                _ => return Err(NoRow::TextAfterQuote),
            };
            return Ok(RowEnd { next: at + line_end, inner_lines, has_line_end: line_end > 0 });
        }
    }

    /// Adds the cell whose text begins at `start`, and returns where what follows it begins.
    fn quoted_cell(self, start: usize, cells: &mut Vec<Span>, inner_lines: &mut u32) -> Result<usize, NoRow> {
        let (mut at, mut quoting) = (start, Quoting::Quoted);
        loop {
            at = self.find(at, b'"');
            match self.text[at..] {
                [] if self.is_last => return Err(NoRow::UnclosedQuote),
                [] => return Err(NoRow::NeedsMore),
                [b'"', b'"', ..] => {
                    quoting = Quoting::Escaped;
                    at += 2;
                }
                [b'"', ..] => break,
                [b'\r', b'\n', ..] => at += 1,
                _ => {
                    *inner_lines += 1;
                    at += 1;
                }
            }
        }
        cells.push(Span { start: start as u32, end: at as u32, quoting });
        let padding = self.text[at + 1..].iter().take_while(|&&byte| byte == b' ').count();
        Ok(at + 1 + padding)
    }

    /// The offset of the next `wanted` byte or line end, or the length of the text.
    ///
    /// Most cells are shorter than eight bytes, so one look at a word finds the end with no loop to mispredict.
    #[inline(always)]
    fn find(self, mut at: usize, wanted: u8) -> usize {
        let stops = |byte: u8| byte == wanted || byte == b'\n' || byte == b'\r';
        while let Some(&word) = self.text[at..].first_chunk() {
            let word = u64::from_le_bytes(word);
            let marks = mark_below(word ^ (EACH_BYTE * u64::from(wanted)), 1) | mark_below(word, b'\r' + 1);
            if marks == 0 {
                at += size_of::<u64>();
                continue;
            }
            at += (marks.trailing_zeros() / u8::BITS) as usize;
            if stops(self.text[at]) {
                return at;
            }
            at += 1;
        }
        at + self.text[at..].iter().take_while(|&&byte| !stops(byte)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_those_that_the_csv_crate_wrote() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let delimiter = rng.choice([b',', b'\t', b';']).unwrap();
            let mut cell = || (0..rng.usize(..12)).map(|_| rng.choice(*b"ab1 \t,;\"\r\n\x01\xc3").unwrap()).collect();
            let rows: Vec<Vec<Vec<u8>>> = (0..3).map(|_| (0..3).map(|_| cell()).collect()).collect();
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = writer.into_inner().unwrap();

            let (mut at, mut cells) = (0, Vec::new());
            for row in &rows {
                let end = Splitter { text: &text, delimiter, is_last: true }.row(at, &mut cells).unwrap();
                let found: Vec<_> = cells.iter().map(|cell| cell.unescaped(&text, &mut Vec::new()).to_vec()).collect();
                assert_eq!(&found, row);
                let cut = Splitter { text: &text[..rng.usize(at..end.next)], delimiter, is_last: false };
                assert_eq!(cut.row(at, &mut cells).unwrap_err(), NoRow::NeedsMore);
                at = end.next;
            }
            assert_eq!(at, text.len());
        }
    }
}

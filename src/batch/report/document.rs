//! A comparison in words, and its spelling as text, Markdown and JUnit XML.

use askama::Template;
use unicode_width::UnicodeWidthStr;

use crate::check::words::{pad, wrap};
use crate::kernel::printable::safe;

const EVIDENCE: &str = "Evidence: ";
const BUGS: &str = "Bugs in the candidate";

/// A comparison, ready to print. Its strings are raw: each notation escapes them its own way.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub(super) headline: String,
    /// What must be known before all else.
    pub(super) warning: Option<String>,
    /// Why the answer is neither yes nor no.
    pub(super) doubts: Vec<String>,
    pub(super) sections: Vec<Section>,
    pub(super) footnotes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Section {
    pub title: String,
    pub columns: Vec<String>,
    pub entries: Vec<Entry>,
    /// One line for each bug.
    pub bugs: Vec<String>,
    /// Figures that are no test cases.
    pub figures: Option<Table>,
}

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub title: String,
    /// What the rows show, in a sentence or two.
    pub summary: String,
    /// The first has the columns' names.
    pub rows: Vec<Vec<String>>,
}

/// A row of a section's table, and a test case in JUnit.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub name: String,
    pub status: Status,
    /// The first is the result.
    pub cells: Vec<String>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Note {
    pub text: String,
    pub explanation: Option<String>,
    pub bundle: Option<String>,
}

/// The warning about results that lack runs for these `reasons`, if there are any.
pub(super) fn incompleteness(reasons: &[String]) -> Option<String> {
    (!reasons.is_empty()).then(|| format!("These results are incomplete: {}.", reasons.join("; ")))
}

impl From<String> for Note {
    fn from(text: String) -> Note {
        Note { text, ..Note::default() }
    }
}

impl Section {
    pub fn annotated(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.notes.is_empty())
    }

    fn count(&self, status: Status) -> usize {
        self.entries.iter().filter(|entry| entry.status == status).count()
    }

    fn rows(&self) -> impl Iterator<Item = &Vec<String>> + Clone {
        std::iter::once(&self.columns).chain(self.entries.iter().map(|entry| &entry.cells))
    }
}

impl Note {
    fn lines(&self) -> impl Iterator<Item = String> {
        let explanation = self.explanation.iter().flat_map(|text| text.lines()).map(str::to_owned);
        let bundle = self.bundle.iter().map(|bundle| format!("{EVIDENCE}{bundle}"));
        std::iter::once(self.text.clone()).chain(explanation).chain(bundle)
    }
}

impl Document {
    /// For a terminal `width` columns wide. Cells and paths are never cut or broken, so that they can be copied.
    pub fn text(&self, width: usize) -> String {
        let prose = |text: &str, first: &str| {
            let text = safe(text);
            let longest_word = text.split(' ').map(str::width).max().unwrap_or(0);
            let lines =
                wrap(&text, width.clamp(40, 120).saturating_sub(first.len()).max(longest_word + EVIDENCE.len()));
            format!("{first}{}\n", lines.join(&format!("\n{}", " ".repeat(first.len()))))
        };
        let mut out = self.warning.as_ref().map(|warning| prose(warning, "") + "\n").unwrap_or_default();
        for section in &self.sections {
            out += &format!("{}\n\n", safe(&section.title));
            out += &text_table(section.rows());
            if !section.bugs.is_empty() {
                out += &format!("\n{BUGS}\n");
                out.extend(section.bugs.iter().map(|line| prose(line, "  - ")));
            }
            for entry in section.annotated() {
                out += &format!("\n{}: {}\n", entry.cells[0], safe(&entry.name));
                for (number, line) in entry.notes.iter().flat_map(|note| note.lines().enumerate()) {
                    out += &prose(&line, if number == 0 { "  - " } else { "    " });
                }
            }
            if let Some(Table { title, summary, rows }) = &section.figures {
                out += &format!("\n{title}\n{}\n{}", prose(summary, "  "), text_table(rows.iter()));
            }
            out.push('\n');
        }
        out.extend(self.footnotes.iter().chain([&self.headline]).map(|line| prose(line, "")));
        out
    }

    /// For a pull request or a CI summary.
    pub fn markdown(&self) -> String {
        let mut out = format!("## {}\n", markdown(&self.headline));
        out.extend(self.warning.iter().map(|warning| format!("\n**{}**\n", markdown(warning))));
        for section in &self.sections {
            out += &format!("\n### {}\n\n", markdown(&section.title));
            out += &markdown_table(section.rows());
            if !section.bugs.is_empty() {
                out += &format!("\n**{BUGS}**\n\n");
                out.extend(section.bugs.iter().map(|line| format!("- {}\n", markdown(line))));
            }
            for entry in section.annotated() {
                out += &format!("\n**{}**: {}\n\n", markdown(&entry.cells[0]), markdown(&entry.name));
                for note in &entry.notes {
                    // On one line, no part of it can begin a block of its own.
                    out += &format!("- {}\n", markdown(&note.lines().collect::<Vec<_>>().join(" · ")));
                }
            }
            if let Some(Table { title, summary, rows }) = &section.figures {
                out += &format!("\n**{title}**\n\n{}\n\n{}", markdown(summary), markdown_table(rows.iter()));
            }
        }
        out.extend(self.footnotes.iter().map(|line| format!("\n{}\n", markdown(line))));
        out
    }

    /// For a CI server: a test case for each entry, which fails if it regressed, and one in error for each doubt.
    pub fn junit(&self) -> String {
        Junit { document: self }.to_string() + "\n"
    }
}

fn text_table<'a>(rows: impl Iterator<Item = &'a Vec<String>> + Clone) -> String {
    let widest = |column: usize| rows.clone().map(|row| safe(&row[column]).width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.clone().next().map_or(0, Vec::len)).map(widest).collect();
    let mut out = String::new();
    for row in rows {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, &width)| pad(&safe(cell), width)).collect();
        out += &format!("  {}\n", cells.join("  ").trim_end());
    }
    out
}

fn markdown_table<'a>(rows: impl Iterator<Item = &'a Vec<String>>) -> String {
    let mut out = String::new();
    for (number, row) in rows.enumerate() {
        out += &format!("| {} |\n", row.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | "));
        if number == 0 {
            out += &format!("{}|\n", "|---".repeat(row.len()));
        }
    }
    out
}

/// Text that no renderer takes for markup, HTML, mathematics or a web address.
fn markdown(text: &str) -> String {
    let mut out = String::new();
    for character in safe(text).chars() {
        match character {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out.replace("://", "\\://").replace("www.", "www\\.")
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    document: &'a Document,
}

impl Junit<'_> {
    fn total(&self, count: impl Fn(&Section) -> usize) -> usize {
        self.document.sections.iter().map(count).sum()
    }

    fn doubts(&self) -> Vec<&String> {
        self.document.warning.iter().chain(&self.document.doubts).collect()
    }

    fn totals(&self) -> [usize; 3] {
        let [failed, skipped] = [Status::Failed, Status::Skipped].map(|status| self.total(|part| part.count(status)));
        [self.total(|section| section.entries.len()) + self.doubts().len(), failed, skipped]
    }

    fn details(section: &Section, entry: &Entry) -> String {
        let cells = section.columns.iter().zip(&entry.cells).map(|(column, cell)| format!("{column}: {cell}"));
        let lines = cells.chain(entry.notes.iter().flat_map(Note::lines));
        lines.map(|line| xml(&line)).collect::<Vec<_>>().join("\n")
    }

    fn message(entry: &Entry) -> String {
        xml(entry.notes.first().map_or(&entry.cells[0], |note| &note.text))
    }
}

/// XML cannot hold control characters or these two, even as references. The template escapes the rest.
fn xml(text: &str) -> String {
    safe(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

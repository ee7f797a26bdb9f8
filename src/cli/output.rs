//! Standard output, and the files that commands make.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Failure;
use crate::kernel::bundle::FileName;
pub(super) use crate::kernel::printable::{safe, safe_json, safe_lines};

const BUFFER: usize = 64 << 10;

/// Buffered standard output. Once the reader has gone the rest is dropped, so the exit code still tells the verdict.
///
/// Flush it at the end: dropping it hides a full disk.
pub(super) fn stdout() -> impl Write {
    BufWriter::with_capacity(BUFFER, UntilClosed(io::stdout()))
}

/// Prints `text` and a newline to [`stdout`].
pub(super) fn print(text: impl std::fmt::Display) -> io::Result<()> {
    let mut out = stdout();
    writeln!(out, "{text}")?;
    out.flush()
}

/// Prints `value` as one line of JSON, with the characters escaped that a terminal would take for controls.
pub(super) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(safe_json(&serde_json::to_string(value)?))
}

/// Prints a diagnostic to standard error, with control characters escaped.
pub(super) fn warn(text: impl std::fmt::Display) {
    writeln!(io::stderr(), "histsweep: {}", safe_lines(&text.to_string())).ok();
}

struct UntilClosed(io::Stdout);

fn forgive_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl Write for UntilClosed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        forgive_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        forgive_closed(self.0.flush(), ())
    }
}

/// The terminal's columns, or a width that suits a log.
pub(super) fn width() -> usize {
    terminal_size::terminal_size_of(io::stdout()).map_or(100, |(width, _)| width.0.into())
}

/// Fails if [`write_file`] would refuse `path`, so that a command can say so before its long work.
pub(super) fn ensure_free(path: &Path, force: bool) -> Result<(), Failure> {
    if force || is_stream(path) || path.symlink_metadata().is_err() { Ok(()) } else { Err(taken(path)) }
}

/// Writes a whole file or none, where `-` is standard output. An existing file is replaced only with `force`.
pub(super) fn write_file(
    path: &Path,
    force: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    ensure_free(path, force)?;
    let fill = |out: &mut dyn Write| write(out).and_then(|()| out.flush());
    if path == "-" {
        return Ok(fill(&mut stdout())?);
    }
    let attempt = || {
        if is_stream(path) {
            return fill(&mut BufWriter::new(File::options().append(true).open(path)?));
        }
        let file = temporary(0o666).tempfile_in(made_parent(path)?)?;
        fill(&mut BufWriter::with_capacity(BUFFER, file.as_file()))?;
        if force { file.persist(path) } else { file.persist_noclobber(path) }.map(drop).map_err(Into::into)
    };
    attempt().map_err(|error| unwritable(path, &error))
}

/// Fails if [`write_bundle`] would refuse `path`.
pub(super) fn ensure_free_dir(path: &Path, force: bool) -> Result<(), Failure> {
    match fs::read_dir(path) {
        Ok(mut entries) if !force => entries.next().map_or(Ok(()), |_| Err(taken(path))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(path, &error)),
        _ => Ok(()),
    }
}

/// Puts a bundle at `path`: the files that `write` makes in an empty directory. Those of an earlier bundle go only
/// with `force`, and no other file is touched.
pub(super) fn write_bundle(
    path: &Path,
    force: bool,
    write: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Failure> {
    ensure_free_dir(path, force)?;
    let attempt = || {
        fs::create_dir_all(path)?;
        let staged = temporary(0o777).tempdir_in(path)?;
        write(staged.path())?;
        if path.join("manifest.json").exists() {
            for name in FileName::all() {
                fs::remove_file(path.join(name.to_string())).ok();
            }
        }
        let files = fs::read_dir(staged.path())?.collect::<io::Result<Vec<_>>>()?;
        files.iter().try_for_each(|file| fs::rename(file.path(), path.join(file.file_name())))
    };
    attempt().map_err(|error| unwritable(path, &error))
}

/// Standard output, a pipe or a device, which is written to and never replaced.
fn is_stream(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout" || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn temporary(mode: u32) -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".").suffix(".tmp").permissions(Permissions::from_mode(mode));
    builder
}

fn made_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map(|()| parent)
}

fn taken(path: &Path) -> Failure {
    Failure::Usage(format!("{} exists; choose another name, or pass --force to overwrite it", path.display()))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::Error(format!("cannot write {}: {error}", path.display()))
}

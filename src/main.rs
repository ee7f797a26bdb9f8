//! The `histsweep` binary.

fn main() -> std::process::ExitCode {
    histsweep::cli::main(&histsweep::model::Registry::default())
}

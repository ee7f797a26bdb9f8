//! The `histsweep` binary.

mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::BySize = allocator::BySize;

fn main() -> std::process::ExitCode {
    histsweep::cli::main(&histsweep::model::Registry::default())
}

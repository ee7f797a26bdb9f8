//! Fuzzes the reader of the format that `HISTSWEEP_FORMAT` names.
#![no_main]

#[path = "../../tests/formats/reseal.rs"]
mod reseal;
#[path = "../../tests/formats/survival.rs"]
mod survival;

use std::alloc::System;
use std::sync::LazyLock;

use histsweep::Registry;
use histsweep::internals::check::format::jepsen_binary::{SavedTest, holds_events};
use histsweep::internals::check::format::table::Columns;
use histsweep::internals::check::format::{Format, detect};

/// An input is a few kilobytes, so needing more than this is a fault, and aborts.
#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, 64 << 20);

static FORMAT: LazyLock<Format> =
    LazyLock::new(|| std::env::var("HISTSWEEP_FORMAT").expect("HISTSWEEP_FORMAT names a format").parse().unwrap());
static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    detect("", bytes, &Columns::default());
    if *FORMAT == Format::JepsenBinary {
        let bytes = reseal::resealed(bytes);
        SavedTest::read(&bytes.as_slice(), true);
        holds_events(&bytes.as_slice()).ok();
        survival::survives(&bytes, Some(*FORMAT), &REGISTRY);
    } else {
        survival::survives(bytes, Some(*FORMAT), &REGISTRY);
    }
});

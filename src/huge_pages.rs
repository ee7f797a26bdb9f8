//! An allocator that asks Linux for huge pages under large blocks.
//!
//! A large history is a few long arrays. Most systems give huge pages only on request, and without them a fifth of a
//! check goes to page faults and missed address translations.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};

use rustix::mm::{Advice, madvise};

/// Twice a huge page, so that one fits wherever the block begins.
const LARGE_BLOCK: usize = 4 << 20;

/// The system's allocator, with advice.
pub struct HugePages;

// SAFETY: every call goes to `System` unchanged, and its result is returned unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BLOCK && !block.is_null() {
        // From the start of its first page, so that its mapping stays in one piece and can be moved as it grows.
        let offset = block.addr() % rustix::param::page_size();
        // SAFETY: this advice changes neither the contents of memory nor who may use it.
        unsafe { madvise(block.wrapping_sub(offset).cast(), offset + size, Advice::LinuxHugepage) }.ok();
    }
    block
}

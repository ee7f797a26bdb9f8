//! The binary's allocator: the system's, with huge pages for large blocks.
//!
//! A million operations otherwise take 20,000 page faults, and a miss in the TLB at each jump between keys. Most
//! distributions give huge pages only where they are asked for, and asking saves a tenth of such a check.
#![expect(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};

use rustix::mm::{Advice, madvise};

/// Two huge pages, so that one of them lies wholly inside the block.
const LARGE: usize = 4 << 20;

pub struct HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        let lead = block.addr() % rustix::param::page_size();
        // SAFETY: each page of the range holds part of a live block, and this advice changes no page's contents.
        unsafe { madvise(block.wrapping_sub(lead).cast(), lead + size, Advice::LinuxHugepage) }.ok();
    }
    block
}

// SAFETY: each method passes its arguments to the system's allocator, and returns what that returned.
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

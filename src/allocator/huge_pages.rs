//! Gives each block a mapping of its own, and asks Linux to back it with transparent huge pages.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

use rustix::mm::{Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap, munmap};

const HUGE_PAGE: usize = 2 << 20;

/// Blocks are aligned to a page, and no further.
pub struct HugePages;

/// Linux aligns a mapping to a huge page only if its length is a multiple of one.
fn mapping_length(size: usize) -> usize {
    size.next_multiple_of(HUGE_PAGE)
}

// SAFETY: a block is one private mapping whose length is `mapping_length` of its size, and nothing else refers to it.
// `BySize` sends no layout here that needs more than a page's alignment.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (length, access) = (mapping_length(layout.size()), ProtFlags::READ | ProtFlags::WRITE);
        let Ok(block) = (unsafe { mmap_anonymous(null_mut(), length, access, MapFlags::PRIVATE) }) else {
            return null_mut();
        };
        // mimalloc turns huge pages off for the whole process as it starts. If either call fails, small pages are used.
        rustix::thread::disable_transparent_huge_pages(false).ok();
        unsafe { madvise(block, length, Advice::LinuxHugepage) }.ok();
        block.cast()
    }

    /// A new mapping is all zeros.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { self.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { munmap(block.cast(), mapping_length(layout.size())) }.ok();
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (old_length, new_length) = (mapping_length(layout.size()), mapping_length(size));
        let moved = unsafe { mremap(block.cast(), old_length, new_length, MremapFlags::MAYMOVE) };
        moved.map_or(null_mut(), |block| block.cast())
    }
}

//! Strongly connected components and shortest cycles.

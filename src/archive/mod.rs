//! Finds the histories in an archive and opens them.

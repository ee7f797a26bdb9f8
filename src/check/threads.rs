//! When one history's work is worth spreading over threads.

/// Histories smaller than this are done before another thread would have woken.
pub(crate) const WORTH_THREADS: usize = 4096;

/// The same for a single pass over the operations.
const WORTH_A_PASS: usize = 16 * WORTH_THREADS;

/// Into how many parts to split a pass over this many operations, one part for each thread.
pub(crate) fn shares(operations: usize) -> usize {
    if operations < WORTH_A_PASS { 1 } else { rayon::current_num_threads() }
}

/// Runs `main` and `side`, at the same time if the history has enough `operations` for a second thread to pay off.
pub(crate) fn beside<M, S: Send>(
    operations: usize,
    main: impl FnOnce() -> M,
    side: impl FnOnce() -> S + Send,
) -> (M, S) {
    if shares(operations) == 1 {
        return (main(), side());
    }
    let mut side_result = None;
    let main_result = rayon::in_place_scope(|scope| {
        scope.spawn(|_| side_result = Some(side()));
        main()
    });
    (main_result, side_result.expect("the scope waits for it"))
}

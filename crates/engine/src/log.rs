//! Messages on standard error.

/// Prints a line to standard error. Unlike `eprintln!`, it does not panic on a closed pipe.
#[macro_export]
macro_rules! log_status {
    ($($message:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($message)*);
    }};
}

//! Catches the panics of the code under test.

use std::{
    cell::RefCell,
    fmt,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Once,
};

const NO_MESSAGE: &str = "(no message)";

#[derive(Debug)]
pub struct Panic {
    pub message: String,
    /// Unknown for a panic that began on another thread.
    pub location: Option<PanicLocation>,
}

#[derive(Debug)]
pub struct PanicLocation {
    /// The file name without its directory, which differs between machines.
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{} in {}", self.message, location.file),
            None => f.write_str(&self.message),
        }
    }
}

thread_local! {
    /// The first panic of each [`catch`] in progress, the innermost last.
    static CAUGHT_PANICS: RefCell<Vec<Option<Panic>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `part`, and returns its first panic on this thread, even if an inner frame such as an async
/// runtime caught it. When calls nest, only the innermost returns a panic.
pub fn catch<T>(part: impl FnOnce() -> T) -> Result<T, Panic> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    CAUGHT_PANICS.with_borrow_mut(|caught| caught.push(None));
    let result = panic::catch_unwind(AssertUnwindSafe(part));
    if let Some(first) = CAUGHT_PANICS.with_borrow_mut(Vec::pop).flatten() {
        return Err(first);
    }
    result.map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref::<&str>().copied());
        Panic { message: message.unwrap_or(NO_MESSAGE).to_owned(), location: None }
    })
}

/// Hides caught panics from the previous hook, which aborts under libFuzzer.
fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let location = info.location().and_then(|location| {
            let file = Path::new(location.file()).file_name()?.to_string_lossy().into_owned();
            Some(PanicLocation { file, line: location.line() })
        });
        let panic =
            Panic { message: info.payload_as_str().unwrap_or(NO_MESSAGE).to_owned(), location };
        let is_caught = CAUGHT_PANICS.with_borrow_mut(|caught| {
            caught.last_mut().map(|first| first.get_or_insert(panic)).is_some()
        });
        if !is_caught {
            previous(info);
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn panic_and_catch(message: &str) {
        panic::catch_unwind(|| panic!("{message}")).unwrap_err();
    }

    #[test]
    fn only_the_innermost_catch_sees_a_panic() {
        let inner = catch(|| catch(|| panic_and_catch("inner"))).unwrap();
        assert_eq!(inner.unwrap_err().to_string(), "inner in panics.rs");
    }

    #[test]
    fn an_inner_catch_hides_no_panic_from_before_or_after_it() {
        let before = catch(|| (panic_and_catch("before"), catch(|| ()), panic_and_catch("second")));
        assert_eq!(before.unwrap_err().message, "before");
        let after = catch(|| (catch(|| ()), panic_and_catch("after")));
        assert_eq!(after.unwrap_err().message, "after");
    }

    #[test]
    fn a_panic_from_another_thread_keeps_its_message() {
        let panic = catch(|| panic::resume_unwind(Box::new("elsewhere"))).unwrap_err();
        assert_eq!(panic.to_string(), "elsewhere");
    }
}

//! Lets a signal ask the work to stop at the next point where nothing is lost.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use super::{Error, Result};

pub static ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn is_asked() -> bool {
    ASKED.load(Relaxed)
}

pub fn check() -> Result<()> {
    match is_asked() {
        true => Err(Error::failed("interrupted").help("what was committed stays; run again to go on")),
        false => Ok(()),
    }
}

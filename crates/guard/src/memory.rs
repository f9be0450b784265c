/// Gives the kernel back what this process has freed, which glibc would keep. It can take some milliseconds.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes a plain number, and locks each arena as `free` does.
    unsafe {
        libc::malloc_trim(0);
    }
}

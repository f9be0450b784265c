//! Finds the functions that a program calls, with a breakpoint at the start of each.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

/// The instruction `int3`.
const BREAKPOINT: u8 = 0xcc;
/// The key in `/proc/PID/auxv` of the address at which a program has started.
const AT_ENTRY: u64 = 9;

struct Function {
    name: String,
    /// What the breakpoint has replaced.
    first_byte: u8,
}

/// The functions that have a breakpoint, by their distance from the program's entry point.
type Breakpoints = HashMap<u64, Function>;

/// Runs a shell script in an empty folder that has a copy of `program`. Gives the names of the
/// functions that any process of that copy has called, in the order of their first calls.
/// Gives `None` where there is no ptrace, as under an emulator.
pub(crate) fn called_functions(program: &Path, script: &str) -> Result<Option<Vec<String>>> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join(program.file_name().unwrap_or_default());
    fs::copy(program, &copy)?;
    let breakpoints = set_breakpoints(&copy)?;

    // The shell does nothing until it has read a line, and by then it is traced.
    let mut shell = Command::new("sh")
        .current_dir(&folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .args(["-c", r#"read -r _ && exec timeout --signal KILL 120 sh -ec "$0""#, script])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()?;
    let pid = Pid::from_raw(shell.id().try_into()?);
    let children =
        Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK;
    if ptrace::seize(pid, children | Options::PTRACE_O_EXITKILL).is_err() {
        shell.wait()?;
        return Ok(None);
    }
    shell.stdin.take().context("the shell has no input")?.write_all(b"\n")?;
    follow(pid, &breakpoints).map(Some)
}

/// Resumes the traced threads whenever they stop, until all have ended.
fn follow(shell: Pid, breakpoints: &Breakpoints) -> Result<Vec<String>> {
    let (mut called, mut seen) = (Vec::new(), HashSet::new());
    loop {
        // A thread may be killed at any time, so a failure to resume it is no error.
        match waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)) {
            Ok(WaitStatus::Stopped(thread, Signal::SIGTRAP)) => {
                if let Ok(Function { name, .. }) = remove_breakpoint(thread, breakpoints)
                    && seen.insert(name)
                {
                    called.push(name.clone());
                }
                _ = ptrace::cont(thread, None);
            }
            Ok(WaitStatus::Stopped(thread, signal)) => _ = ptrace::cont(thread, signal),
            Ok(WaitStatus::PtraceEvent(thread, ..)) => _ = ptrace::cont(thread, None),
            Ok(ended) if ended.pid() == Some(shell) => {
                ensure!(ended == WaitStatus::Exited(shell, 0), "the script has failed: {ended:?}")
            }
            Ok(_) => {}
            Err(Errno::ECHILD) => return Ok(called),
            Err(error) => return Err(error.into()),
        }
    }
}

fn set_breakpoints(program: &Path) -> Result<Breakpoints> {
    let original = fs::read(program)?;
    let (elf, mut changed) = (object::File::parse(&*original)?, original.clone());
    let code = elf.section_by_name(".text").context("the program has no code")?;
    let (code_offset, _) = code.file_range().context("the program has no code")?;
    let mut breakpoints = Breakpoints::new();
    for symbol in elf.symbols() {
        if symbol.kind() == SymbolKind::Text && symbol.section_index() == Some(code.index()) {
            let offset = usize::try_from(symbol.address() - code.address() + code_offset)?;
            let function = Function { name: symbol.name()?.into(), first_byte: original[offset] };
            breakpoints.insert(symbol.address().wrapping_sub(elf.entry()), function);
            changed[offset] = BREAKPOINT;
        }
    }
    fs::write(program, changed)?;
    Ok(breakpoints)
}

/// Removes the breakpoint at which a thread has stopped from its process, and moves the thread back
/// to the start of that function.
fn remove_breakpoint(thread: Pid, breakpoints: &Breakpoints) -> Result<&Function> {
    let mut registers = ptrace::getregs(thread)?;
    registers.rip -= 1;
    let function = breakpoints.get(&registers.rip.wrapping_sub(entry_point(thread)?));
    let function = function.context("it has stopped at no breakpoint")?;
    let address = registers.rip as ptrace::AddressType;
    let word = ptrace::read(thread, address)?;
    ptrace::write(thread, address, word & !0xff | i64::from(function.first_byte))?;
    ptrace::setregs(thread, registers)?;
    Ok(function)
}

/// It differs in each process, as the kernel loads the program at a random address.
fn entry_point(thread: Pid) -> Result<u64> {
    let bytes = fs::read(format!("/proc/{thread}/auxv"))?;
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let entry = words.as_chunks().0.iter().find(|[key, _]| *key == AT_ENTRY);
    entry.map(|[_, address]| *address).context("the process has no entry point")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "
        #include <pthread.h>
        #include <unistd.h>
        void never_called() {}
        void in_a_child() {}
        void *in_a_thread(void *unused) { return 0; }
        int main(int count, char **words) {
            pthread_t thread;
            pthread_create(&thread, 0, in_a_thread, 0);
            pthread_join(thread, 0);
            if (fork() == 0) in_a_child();
            return count - 1;
        }";

    #[test]
    fn calls_in_threads_and_children_are_found_once_and_a_failed_script_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.c"), SOURCE).unwrap();
        crate::shell::run(crate::shell::command("cc -pthread a.c").current_dir(&folder)).unwrap();
        let program = folder.path().join("a.out");

        let mut called = called_functions(&program, "./a.out; ./a.out").unwrap().unwrap();
        called.retain(|name| SOURCE.contains(&format!("{name}(")));
        assert_eq!(called, ["main", "in_a_thread", "in_a_child"]);
        let error = called_functions(&program, "./a.out fail").unwrap_err();
        assert!(error.to_string().contains("the script has failed"), "{error}");
    }
}

//! The scratch folder in which a test runs its agents.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::leftovers::Leftovers;
use crate::{Backend, BackendKind, Link, Member, Service, Witness, WitnessEvent, wait_for};

pub(crate) fn without_root(command: &mut Command) -> &mut Command {
    const NOBODY: u32 = 65534;
    if nix::unistd::geteuid().is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

/// One of the workspace's programs, from the same build as the caller.
///
/// `SOLOIST_UNDER_TEST` names another `soloist`, such as the static one.
pub fn program(name: &str) -> PathBuf {
    if let Some(other) = std::env::var_os("SOLOIST_UNDER_TEST").filter(|_| name == "soloist") {
        return other.into();
    }
    let own = std::env::current_exe().unwrap();
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("`{name}` is not built; run `cargo xtask test`"))
}

/// Another user may not be able to reach the build. A child does any copying, as a file that we
/// have open for writing while we fork could not be run.
fn link_or_copy(program: &Path, target: &Path) {
    if fs::hard_link(program, target).is_err() {
        assert!(Command::new("cp").args([program, target]).status().unwrap().success());
    }
}

/// A scratch folder with `./soloist` and `./witness` in it, where a group's members run.
pub struct Sandbox {
    folder: TempDir,
    is_unprivileged: bool,
    service: Option<Arc<Service>>,
    group: String,
    variables: Vec<(&'static str, String)>,
    leftovers: Arc<Leftovers>,
}

impl Sandbox {
    /// A sandbox whose members run as the caller does.
    #[allow(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        for name in ["soloist", "witness"] {
            link_or_copy(&program(name), &folder.path().join(name));
        }
        Self {
            folder,
            is_unprivileged: false,
            service: None,
            group: "job".to_owned(),
            variables: Vec::new(),
            leftovers: Arc::default(),
        }
    }

    /// A sandbox whose lease is kept by this service, under a group of its own.
    pub fn with_store(service: Arc<Service>) -> Self {
        let mut sandbox = Self::new();
        (sandbox.service, sandbox.group) = (Some(service), format!("job-{}", fastrand::u64(..)));
        sandbox
    }

    /// A sandbox with a group of its own, whose agents can run workloads on this backend.
    pub fn with_backend(backend: &Backend) -> Self {
        let mut sandbox = Self::new();
        sandbox.group = format!("job-{}", fastrand::u32(..));
        sandbox.variables =
            [backend.enter(), vec![("SOLOIST_GROUP", sandbox.group.clone())]].concat();
        sandbox
    }

    /// Has this program as its `./soloist`.
    pub(crate) fn with_program(self, soloist: &Path) -> Self {
        fs::remove_file(self.path("soloist")).unwrap();
        link_or_copy(&soloist.canonicalize().unwrap(), &self.path("soloist"));
        self
    }

    /// Has its agents run workloads on this backend.
    pub fn on_backend(mut self, backend: &Backend) -> Self {
        self.variables = backend.enter();
        self
    }

    /// These fields, for a workload that runs on `backend` with the sandbox as its working directory.
    pub fn config_for(&self, backend: &Backend, mut fields: Value) -> Value {
        fields["resource"] = backend.resource().into();
        if backend.kind != BackendKind::Exec {
            // The witness needs the host's shared libraries.
            let folder = self.path("").display().to_string();
            let host_folders =
                ["/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists());
            let mounts = host_folders.map(|folder| format!("{folder}:{folder}:ro"));
            fields["mounts"] = mounts.chain([format!("{folder}:{folder}")]).collect();
            fields["workingDir"] = folder.into();
        }
        fields
    }

    /// The service that keeps its lease.
    pub fn service(&self) -> &Service {
        self.service.as_ref().expect("this sandbox has no service")
    }

    /// The group that [`Self::run`] uses.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// Leaves a released lease, so that on Redis a long lease need not be waited out first.
    pub fn skip_first_wait(&self) {
        if self.service().store.is_redis() {
            assert_eq!(self.run("first", "--lease-duration 2s", "true").exit_code(), 0);
        }
    }

    /// A new link to its service.
    pub fn link(&self) -> Link {
        Link::on_each(&self.service().hosts(), self.service().port)
    }

    /// Has an agent reach the service through `link`.
    pub fn through<'a>(&self, link: &Link, agent: &'a mut Command) -> &'a mut Command {
        agent.envs(self.service().variables(link.port))
    }

    /// Has its members run without root, and so, as a rule, without a cgroup of their own.
    pub fn unprivileged(mut self) -> Self {
        self.is_unprivileged = true;
        self
    }

    /// The path of a file in the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The text of a file in the sandbox; empty if there is none.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Writes a file in the sandbox.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes a file in one step, so that a program that watches it never reads a part.
    pub fn replace(&self, name: &str, text: impl AsRef<[u8]>) {
        self.write("replacement", text);
        fs::rename(self.path("replacement"), self.path(name)).unwrap();
    }

    /// Waits until a file in the sandbox has `count` whole lines, and gives them.
    #[track_caller]
    pub fn lines(&self, name: &str, count: usize) -> Vec<String> {
        let enough = || Some(self.read(name)).filter(|text| text.matches('\n').count() >= count);
        wait_for(&format!("{count} lines in {name}"), enough).lines().map(str::to_owned).collect()
    }

    /// A command that runs in the sandbox, and prints to `ID.out` and `ID.err`.
    pub fn command(&self, id: &str, program: impl AsRef<Path>) -> Command {
        let log = |kind| File::create(self.path(&format!("{id}.{kind}"))).unwrap();
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(log("out"))
            .stderr(log("err"));
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin");
        command.env("SOLOIST_ID", id).env("SOLOIST_STATE_DIR", self.path("state"));
        command.envs(self.service.iter().flat_map(|service| service.variables(service.port)));
        command.envs(self.variables.clone());
        if self.is_unprivileged {
            without_root(&mut command);
        }
        command
    }

    /// `soloist` with these words as arguments.
    pub fn soloist(&self, id: &str, words: &str) -> Command {
        let mut command = self.command(id, self.path("soloist"));
        command.args(words.split_whitespace());
        command
    }

    /// Starts a command that was made for this `id`.
    pub fn start(&self, id: &str, command: &mut Command) -> Member {
        Member::new(
            command.spawn().unwrap(),
            self.path(&format!("{id}.err")),
            self.leftovers.clone(),
        )
    }

    /// Starts `soloist run` with these flags, on a shell script.
    pub fn run(&self, id: &str, flags: &str, script: &str) -> Member {
        self.start(
            id,
            self.soloist(id, &format!("run {} {flags} -- sh -c", self.group)).arg(script),
        )
    }

    /// Starts `soloist agent` with these flags, on `soloist.yaml`.
    pub fn agent(&self, id: &str, flags: &str) -> Member {
        self.start(id, &mut self.soloist(id, &format!("agent -f soloist.yaml {flags}")))
    }

    /// The witness that runs on this folder of the sandbox.
    pub fn witness(&self, folder: &str) -> Witness {
        Witness(self.path(folder))
    }

    /// As [`Witness::events`], for the witness on the sandbox itself. So are the next three.
    pub fn witness_events(&self) -> Vec<WitnessEvent> {
        self.witness(".").events()
    }

    /// As [`Witness::starts`].
    #[track_caller]
    pub fn starts(&self) -> Vec<WitnessEvent> {
        self.witness(".").starts()
    }

    /// As [`Witness::running`].
    pub fn running_witness(&self) -> Option<i32> {
        self.witness(".").running()
    }

    /// As [`Witness::nth_start`].
    #[track_caller]
    pub fn nth_start(&self, n: usize) -> WitnessEvent {
        self.witness(".").nth_start(n)
    }

    /// Prints the end of every member's log, and of the witness's.
    pub fn print_logs(&self) {
        let names = fs::read_dir(&self.folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        for name in names.filter(|name| name.ends_with(".err") || name == "witness.log") {
            let text = self.read(&name);
            eprintln!(
                "--- {name}\n{}",
                &text[text.ceil_char_boundary(text.len().saturating_sub(4000))..]
            );
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
    }
}

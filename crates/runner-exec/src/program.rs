//! Turns a run's spec into a program for the guard.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use nix::sys::signal::Signal;
use soloist_guard::Program;
use soloist_runner::{Env, Error, RunSpec, Secrets};
use tempfile::TempPath;

use crate::account;
use crate::secrets::SecretFiles;

/// The program, and its secrets file, which is removed when dropped.
pub(crate) async fn prepare(
    spec: &RunSpec,
    env: &Env,
    secrets: &Secrets,
    files: &Arc<SecretFiles>,
) -> Result<(Program, Option<TempPath>), Error> {
    if spec.user.is_none() && secrets.is_empty() {
        return build(spec, env, secrets, files);
    }
    // Looking up a user can mean asking a directory server.
    let (spec, env, secrets, files) = (spec.clone(), env.clone(), secrets.clone(), files.clone());
    let built = tokio::task::spawn_blocking(move || build(&spec, &env, &secrets, &files)).await;
    built.map_err(|error| Error::Unavailable(error.to_string()))?
}

fn build(
    spec: &RunSpec,
    env: &Env,
    secrets: &Secrets,
    files: &SecretFiles,
) -> Result<(Program, Option<TempPath>), Error> {
    let mut program = Program::new(&spec.command);
    let stop_signal = spec.stop_signal.parse::<Signal>();
    program.stop_signal = stop_signal
        .map_err(|_| Error::not_started(format!("{:?} is not a signal", spec.stop_signal)))?
        as i32;
    program.grace = spec.grace;
    program.working_dir.clone_from(&spec.working_dir);

    let is_ours = |name: &OsString| {
        name.as_encoded_bytes().starts_with(b"SOLOIST_") || name == Secrets::VARIABLE
    };
    let mut variables: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| !is_ours(name)).collect();
    variables.extend(spec.working_dir.iter().map(|folder| ("PWD".into(), folder.into())));
    if let Some(user) = &spec.user {
        program.account = account::look_up(user, &mut variables).map_err(Error::not_started)?;
    }
    variables.extend(env.iter().map(|(name, value)| (name.into(), value.into())));

    let file =
        (!secrets.is_empty()).then(|| files.write(secrets, program.account.as_ref())).transpose();
    let file = file
        .map_err(|error| Error::not_started(format!("cannot write the secrets file: {error}")))?;
    program.temporary_file = file.as_ref().map(|file| file.to_path_buf());
    variables.extend(file.iter().map(|file| (Secrets::VARIABLE.into(), file.into())));
    program.env = variables.into_iter().collect();
    Ok((program, file))
}

//! What a release ships: a static binary, and an image that needs no registry.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::shell::{cargo, command, root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As in deploy/Dockerfile.
const IMAGE_CONFIG: &str =
    r#"{"Env":["PATH=/usr/local/bin"],"User":"65532:65532","Entrypoint":["soloist"]}"#;
const AUTHORITIES: &str = "etc/ssl/certs/ca-certificates.crt";

/// Returns the binary's path.
pub(crate) fn build() -> Result<PathBuf> {
    let architecture = std::env::consts::ARCH;
    // With a named target, the flag does not reach build scripts and macros, which cannot be static.
    let target = format!("{architecture}-unknown-linux-gnu");
    let mut build = cargo(&format!(
        "rustc --release --locked --package soloist --bin soloist --target-dir target --target {target}"
    ));
    build.env("RUSTFLAGS", "-C target-feature=+crt-static");
    // It makes the code smaller, and takes too long for other builds.
    build.env("CARGO_PROFILE_RELEASE_LTO", "fat");
    #[cfg(target_arch = "x86_64")]
    crate::link_order::build(&mut build, &root().join(format!("target/{target}/release/soloist")))?;
    #[cfg(not(target_arch = "x86_64"))]
    run(&mut build)?;

    let (dist, image) = (root().join("target/dist"), root().join("target/dist/root"));
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    for folder in ["usr/local/bin", "etc/ssl/certs", "tmp"] {
        fs::create_dir_all(image.join(folder))?;
    }
    run(&mut command("chmod -R 755 target/dist/root"))?;
    fs::set_permissions(image.join("tmp"), Permissions::from_mode(0o1777))?;
    run(&mut command(&format!(
        "install -m 755 target/{target}/release/soloist target/dist/root/usr/local/bin"
    )))?;
    fs::copy(format!("/{AUTHORITIES}"), image.join(AUTHORITIES))
        .context("the image takes this machine's CA certificates (Debian: ca-certificates)")?;

    let name = format!("target/dist/soloist-{VERSION}-{architecture}");
    run(command(&format!(
        "deploy/pack-image.sh target/dist/root {name}-image.tar localhost/soloist:{VERSION}"
    ))
    .arg(IMAGE_CONFIG))?;
    let contents = "CONTRIBUTING.md LICENSE README.md deploy docs examples/hello.yaml examples/shop.yaml examples/address examples/bisect examples/import examples/kubernetes examples/kubernetes-wrap -C target/dist/root/usr/local/bin soloist";
    run(&mut command(&format!(
        "tar --owner=0 --group=0 --transform s,^,soloist-{VERSION}/, -czf {name}-linux.tar.gz {contents}"
    )))?;
    println!("wrote {name}-linux.tar.gz and {name}-image.tar");
    Ok(image.join("usr/local/bin/soloist"))
}

//! The manifests and the commands in the docs are ones that the program takes.

use std::fs;
use std::path::Path;

use crate::{configs, run};

/// The fenced blocks of this language.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let texts: Vec<_> = pages
        .filter(|page| page.extension().is_some_and(|ending| ending == "md"))
        .map(|page| fs::read_to_string(page).unwrap())
        .collect();
    let blocks = texts.iter().flat_map(|text| text.split("```").skip(1).step_by(2));
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_manifest_is_valid() {
    let manifests: Vec<_> =
        blocks("yaml").into_iter().filter(|block| block.contains("config:")).collect();
    assert!(
        manifests.len() > 3 && manifests.iter().all(|manifest| configs(manifest)[0].is_object())
    );
}

#[test]
fn every_command_has_only_flags_that_exist() {
    let text = blocks("sh").concat().replace("\\\n", " ");
    let commands: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("soloist ")).collect();
    assert!(commands.len() > 10);
    for command in commands {
        let words: Vec<_> = command
            .split_whitespace()
            .take_while(|word| !["--", "|", ">", "#"].contains(word))
            .collect();
        let depth = if words[0] == "hub" && words[1] == "token" {
            3
        } else if ["hub", "keys", "task"].contains(&words[0]) {
            2
        } else {
            1
        };
        let (code, help, _) = run(&format!("{} --help", words[..depth].join(" ")), "", &[]);
        let mut flags = words.iter().filter(|word| word.starts_with("--"));
        assert!(
            code == 0 && flags.all(|flag| help.split_whitespace().any(|word| word == *flag)),
            "{command}"
        );
    }
}

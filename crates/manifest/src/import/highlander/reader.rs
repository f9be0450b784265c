//! Reads a mapping key by key, so that whatever has not been read can be warned of.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::import::writer::Writer;
use crate::tree::{Content, Flaw, Node, Position};

pub(super) struct Reader<'a> {
    file: &'a Path,
    position: Position,
    /// A key that is null or `""` is not set, as in Go.
    unread: BTreeMap<&'a str, &'a Node>,
}

impl<'a> Reader<'a> {
    /// What is no mapping has no keys.
    pub(super) fn new(file: &'a Path, node: &'a Node) -> Self {
        let is_set = |node: &Node| !matches!(node.content.as_ref(), Content::Scalar(value) if value.is_null() || value == "");
        let unread = match node.content.as_ref() {
            Content::Mapping(entries) => entries
                .iter()
                .filter(|(_, node)| is_set(node))
                .map(|(key, node)| (key.as_str(), node))
                .collect(),
            _ => BTreeMap::new(),
        };
        Self { file, position: node.position, unread }
    }

    pub(super) fn of_mapping(file: &'a Path, node: &'a Node, out: &mut Writer<'_>) -> Self {
        if !matches!(node.content.as_ref(), Content::Mapping(_)) {
            out.refuse(file, Flaw::at(node.position, "expected a mapping; check the indentation"));
        }
        Self::new(file, node)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    pub(super) fn node(&mut self, key: &str) -> Option<&'a Node> {
        self.unread.remove(key)
    }

    /// As it is, for validation to judge.
    pub(super) fn value(&mut self, key: &str) -> Value {
        self.node(key).map(Node::to_value).unwrap_or_default()
    }

    /// A list or a mapping stays unread.
    pub(super) fn text(&mut self, key: &str) -> Option<String> {
        self.text_if(key, |_| true)
    }

    pub(super) fn text_if(
        &mut self,
        key: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<String> {
        text_of(self.unread.get(key)?)
            .filter(|text| is_wanted(text))
            .inspect(|_| _ = self.unread.remove(key))
    }

    pub(super) fn child(&mut self, key: &str, out: &mut Writer<'_>) -> Self {
        let absent = Self { file: self.file, position: self.position, unread: BTreeMap::new() };
        self.node(key).map_or(absent, |node| Self::of_mapping(self.file, node, out))
    }

    pub(super) fn items(&mut self, key: &str, out: &mut Writer<'_>) -> &'a [Node] {
        let Some(node) = self.node(key) else { return &[] };
        let Content::List(items) = node.content.as_ref() else {
            out.refuse(self.file, Flaw::at(node.position, format!("`{key}` must be a list")));
            return &[];
        };
        items
    }

    pub(super) fn texts(&mut self, key: &str, out: &mut Writer<'_>) -> Vec<String> {
        let items = self.items(key, out).iter();
        let refuse = |out: &mut Writer<'_>, item: &Node| {
            out.refuse(
                self.file,
                Flaw::at(item.position, "expected text; if it has \": \" in it, put it in quotes"),
            )
        };
        items.filter_map(|item| text_of(item).ok_or_else(|| refuse(out, item)).ok()).collect()
    }

    /// Reads each mapping of a list, and warns of what `read` leaves in it.
    pub(super) fn each(
        &mut self,
        key: &str,
        out: &mut Writer<'_>,
        read: impl Fn(&mut Self, &mut Writer<'_>) -> Value,
    ) -> Value {
        let items = self.items(key, out).iter();
        let one = |item| {
            let mut item = Self::of_mapping(self.file, item, out);
            let value = read(&mut item, out);
            item.finish(out);
            value
        };
        items.map(one).collect()
    }

    pub(super) fn warn(&self, out: &mut Writer<'_>, message: impl ToString) {
        out.warn(self.file, Flaw::at(self.position, message));
    }

    pub(super) fn refuse(&self, out: &mut Writer<'_>, message: impl ToString) {
        out.refuse(self.file, Flaw::at(self.position, message));
    }

    pub(super) fn leave_out(&mut self, key: &str, out: &mut Writer<'_>, why: &str) {
        if let Some(node) = self.node(key) {
            out.warn(self.file, Flaw::at(node.position, format!("`{key}` is left out: {why}")));
        }
    }

    pub(super) fn finish(self, out: &mut Writer<'_>) {
        self.finish_with(out, "Soloist has nothing like it here");
    }

    pub(super) fn finish_with(mut self, out: &mut Writer<'_>, why: &str) {
        self.unread.clone().into_keys().for_each(|key| self.leave_out(key, out, why));
    }
}

fn text_of(node: &Node) -> Option<String> {
    match node.content.as_ref() {
        Content::Scalar(Value::String(text)) => Some(text.clone()),
        Content::Scalar(other) if !other.is_null() => Some(other.to_string()),
        _ => None,
    }
}

//! A YAML document that remembers where everything was written.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Position {
    pub(crate) fn after(text: &str) -> Self {
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        Self { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }
}

/// A problem in one file.
pub(crate) struct Flaw {
    pub(crate) position: Option<Position>,
    pub(crate) message: String,
}

impl Flaw {
    pub(crate) fn at(position: Position, message: impl ToString) -> Self {
        Self { position: Some(position), message: message.to_string() }
    }

    pub(crate) fn whole(message: impl ToString) -> Self {
        Self { position: None, message: message.to_string() }
    }
}

/// A value. Within a mapping, its position is its key's.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) position: Position,
    pub(crate) content: Rc<Content>,
    /// How many levels of lists and mappings it has.
    pub(crate) depth: usize,
    /// About how many bytes of memory it takes with its aliases written out.
    pub(crate) weight: usize,
}

pub(crate) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Mapping(BTreeMap<String, Node>),
}

impl Node {
    pub(crate) fn new(position: Position, content: Content) -> Self {
        let mut node = Self { position, content: Rc::new(content), depth: 0, weight: 0 };
        let (children, text): (Vec<_>, _) = match node.content.as_ref() {
            Content::Scalar(value) => (Vec::new(), value.as_str().map_or(0, str::len)),
            Content::List(items) => (items.iter().collect(), 0),
            Content::Mapping(entries) => {
                (entries.values().collect(), entries.keys().map(String::len).sum())
            }
        };
        node.depth = children.iter().map(|child| child.depth + 1).max().unwrap_or(0);
        node.weight =
            children.iter().fold(64 + text, |sum, child| sum.saturating_add(child.weight));
        node
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content.as_ref(), Content::Scalar(Value::Null))
    }

    pub(crate) fn to_value(&self) -> Value {
        match self.content.as_ref() {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Mapping(entries) => {
                entries.iter().map(|(key, node)| (key.clone(), node.to_value())).collect()
            }
        }
    }

    /// Where `path` leads, or as far along it as exists.
    pub(crate) fn locate(&self, path: &[String]) -> Position {
        let next = path.split_first().and_then(|(key, rest)| match self.content.as_ref() {
            Content::Mapping(entries) => Some((entries.get(key)?, rest)),
            Content::List(items) => Some((items.get(key.parse::<usize>().ok()?)?, rest)),
            Content::Scalar(_) => None,
        });
        next.map_or(self.position, |(node, rest)| node.locate(rest))
    }
}

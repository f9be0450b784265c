//! What is kept of a run's output: its end, and its result. However much it prints, that is bounded.

use std::collections::VecDeque;

use serde_json::Value;

use crate::{Error, Lines, Stream};

/// A line that grows past this is passed on in pieces.
const LONGEST_WAITING_LINE: usize = 64 * 1024;
/// How much of a run's output is kept, not counting the latest lines.
const TAIL_BYTES: usize = 16 * 1024;
const LARGEST_OUTPUT: usize = 1024 * 1024;
const MARKER: &[u8] = b"__FLOE_OUTPUT__";

#[derive(Default)]
pub(crate) struct Transcript {
    /// The unfinished line of stdout, and of stderr.
    waiting: [Vec<u8>; 2],
    tail: VecDeque<Lines>,
    tail_size: usize,
    output: Option<Output>,
}

impl Transcript {
    pub(crate) fn new(has_output: bool) -> Self {
        Self { output: has_output.then(Output::default), ..Self::default() }
    }

    /// Takes bytes as they come, and gives the lines that they finish. With none, it gives what is waiting.
    pub(crate) fn feed(&mut self, stream: Stream, bytes: &[u8]) -> Option<Lines> {
        let waiting = &mut self.waiting[stream as usize];
        let ready = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => last + 1,
            None if bytes.is_empty() || waiting.len() + bytes.len() >= LONGEST_WAITING_LINE => {
                bytes.len()
            }
            None => {
                waiting.extend_from_slice(bytes);
                return None;
            }
        };
        let lines =
            [&std::mem::replace(waiting, bytes[ready..].to_vec()), &bytes[..ready]].concat();
        let lines = Some(Lines::new(stream, lines)).filter(|lines| !lines.bytes.is_empty())?;
        if let Some(output) = self.output.as_mut().filter(|_| stream == Stream::Stdout) {
            lines.bytes.split_inclusive(|byte| *byte == b'\n').for_each(|piece| output.take(piece));
        }
        let cost = |lines: &Lines| lines.bytes.len() + size_of::<Lines>();
        while self.tail_size > TAIL_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_size -= cost(&oldest);
        }
        self.tail_size += cost(&lines);
        self.tail.push_back(lines.clone());
        Some(lines)
    }

    pub(crate) fn tail(&self) -> Vec<Lines> {
        self.tail.iter().cloned().collect()
    }

    pub(crate) fn output(&self) -> Result<Option<Value>, Error> {
        self.output.as_ref().map_or(Ok(None), Output::value)
    }
}

#[derive(Default)]
struct Output {
    /// All since the last marker, or without one the last line that is not blank.
    text: Vec<u8>,
    has_marker: bool,
    is_mid_line: bool,
}

impl Output {
    /// Takes a line, or a piece of a long one.
    fn take(&mut self, piece: &[u8]) {
        let starts_a_line = !std::mem::replace(&mut self.is_mid_line, !piece.ends_with(b"\n"));
        if starts_a_line && piece.trim_ascii() == MARKER {
            self.has_marker = true;
            return self.text.clear();
        }
        if starts_a_line && !self.has_marker && !piece.trim_ascii().is_empty() {
            self.text.clear();
        }
        let room = (LARGEST_OUTPUT + 1).saturating_sub(self.text.len());
        self.text.extend_from_slice(&piece[..piece.len().min(room)]);
    }

    fn value(&self) -> Result<Option<Value>, Error> {
        let text = self.text.as_slice();
        // Where stderr is mixed in, other lines may come before and after it.
        let line_ends =
            text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end + 1);
        for start in [0].into_iter().chain(line_ends).take(if self.has_marker { 100 } else { 1 }) {
            let mut values =
                serde_json::Deserializer::from_slice(&text[start..]).into_iter::<Value>();
            match values.next() {
                Some(Ok(value)) => {
                    let mut rest_of_line = text[start + values.byte_offset()..]
                        .iter()
                        .take_while(|byte| **byte != b'\n');
                    if rest_of_line.all(u8::is_ascii_whitespace) {
                        return Ok(Some(value));
                    }
                }
                Some(Err(error)) if error.is_eof() && text.len() > LARGEST_OUTPUT => {
                    return Err(Error::OutputTooLarge);
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn output(stdout: &str, piece: usize) -> Result<Option<Value>, Error> {
        let mut transcript = Transcript::new(true);
        for bytes in stdout.as_bytes().chunks(piece) {
            transcript.feed(Stream::Stdout, bytes);
            transcript.feed(Stream::Stderr, b"{\"from\": \"stderr\"}\n");
        }
        transcript.feed(Stream::Stdout, &[]);
        assert!(transcript.tail_size < TAIL_BYTES + 2 * LONGEST_WAITING_LINE);
        transcript.output()
    }

    #[test]
    fn the_result_is_found_however_the_bytes_arrive() {
        let cases = [
            ("log\n{\"a\": 1}\n\n", Some(json!({"a": 1}))),
            ("{\"a\": 1}\nlog", None),
            ("3 files done\n", None),
            ("", None),
            ("__FLOE_OUTPUT__\n1\n__FLOE_OUTPUT__\r\n[\r\n 2\r\n]", Some(json!([2]))),
            ("__FLOE_OUTPUT__\n2 warnings\n{\"a\": 1}\nbye\n", Some(json!({"a": 1}))),
            ("say __FLOE_OUTPUT__\n1\n2\n", Some(json!(2))),
            ("1\n__FLOE_OUTPUT__\n", None),
        ];
        for (stdout, expected) in cases {
            for piece in [1, 3, 1000] {
                assert_eq!(output(stdout, piece), Ok(expected.clone()), "{stdout:?}");
            }
        }
    }

    #[test]
    fn a_long_result_is_kept_whole_or_refused() {
        let long = json!("x".repeat(LARGEST_OUTPUT / 2));
        assert_eq!(output(&format!("log\n{long}\n"), 5000), Ok(Some(long)));
        assert_eq!(
            output(&json!(["x".repeat(LARGEST_OUTPUT)]).to_string(), 5000),
            Err(Error::OutputTooLarge)
        );
        assert_eq!(output(&"x".repeat(2 * LARGEST_OUTPUT), 5000), Ok(None));
    }
}

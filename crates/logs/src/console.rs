//! Output for a terminal or a log collector: `NAME | LINE`, and nothing but text.

use std::io::{self, Write};

/// A pipe keeps writes of up to this size whole, when stderr goes into it too.
const ATOMIC_WRITE: usize = 4096;

/// Writes each line after `prefix`, with control characters and invalid UTF-8 escaped.
pub fn write_as_text(console: &mut impl Write, prefix: &str, lines: &[u8]) -> io::Result<()> {
    let mut batch = Vec::with_capacity(2 * ATOMIC_WRITE);
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        let earlier = batch.len();
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        batch.extend_from_slice(prefix.as_bytes());
        push_as_text(&mut batch, line.strip_suffix(b"\r").unwrap_or(line));
        batch.push(b'\n');
        if batch.len() > ATOMIC_WRITE {
            console.write_all(&batch[..earlier])?;
            batch.drain(..earlier);
        }
    }
    console.write_all(&batch)?;
    console.flush()
}

/// Escapes whatever could steer a terminal, or pose as another workload's line.
fn push_as_text(text: &mut Vec<u8>, line: &[u8]) {
    if line.iter().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.extend_from_slice(line);
    }
    for chunk in line.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut buffer = [0; 4];
            let bytes = character.encode_utf8(&mut buffer).as_bytes();
            if character.is_control() && character != '\t' {
                text.extend(bytes.escape_ascii());
            } else {
                text.extend_from_slice(bytes);
            }
        }
        text.extend(chunk.invalid().escape_ascii());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_prefixed_and_stay_text() {
        let mut console = Vec::new();
        super::write_as_text(&mut console, "w | ", b"caf\xc3\xa9\t1\r\n\n\x1b[2J\rx | \xff\0")
            .unwrap();
        assert_eq!(
            String::from_utf8(console).unwrap(),
            "w | café\t1\nw | \nw | \\x1b[2J\\rx | \\xff\\x00\n"
        );
    }
}

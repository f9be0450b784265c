//! libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::path::Path;

use soloist_lease::{StoreError, StoreErrorKind};

pub(crate) fn read(path: &Path) -> Result<String, StoreError> {
    std::fs::read_to_string(path).map_err(|error| {
        StoreError::new(
            StoreErrorKind::Credentials,
            format!("the password file {} cannot be read: {error}", path.display()),
        )
    })
}

/// The password on the first line that matches.
pub(crate) fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let mut matching = lines.filter(|fields| {
        fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted)
    });
    matching.find_map(|fields| fields.into_iter().nth(4))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_matching_line_wins() {
        let text = "# note\n*\ndb:5432:app:other:no\r\n*:*:app:me:a\\:b\\\\\r\n*:*:*:*:last\n";
        assert_eq!(super::find(text, ["db", "5432", "app", "me"]).unwrap(), "a:b\\");
    }
}

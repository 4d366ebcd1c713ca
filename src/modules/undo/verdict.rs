//! What an undo does with one path, from what the run did to it and what stands there now.

use crate::host::{Kind, PastEdit, PastEntry, PastState};

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Someone has changed what the run left.
    Edited,
    Restore {
        /// The edit whose "before" goes back, unless the content is right already.
        content: Option<usize>,
        /// Mode, owner and group.
        attributes: [Option<u32>; 3],
    },
}

fn attributes_of(entry: &PastEntry) -> [Option<u32>; 3] {
    [entry.mode, entry.uid, entry.gid]
}

/// A large file that the run never read has no digest, and any file passes for it.
fn holds(now: &PastEntry, then: &PastEntry) -> bool {
    now.kind() == then.kind() && (then.sha256.is_none() || now.sha256 == then.sha256)
}

/// A run leaves open the attributes that the host gives a new file.
pub fn is_as_left(now: &PastEntry, after: &PastEntry) -> bool {
    let mut pairs = attributes_of(now).into_iter().zip(attributes_of(after));
    holds(now, after) && pairs.all(|(now, after)| after.is_none() || now == after)
}

/// The first edit that changed more than attributes.
pub fn first_rewrite(edits: &[PastEdit]) -> Option<usize> {
    let content = |state: &PastState| state.entry().map(|entry| (entry.kind(), entry.sha256.clone()));
    edits.iter().position(|edit| content(&edit.before) != content(&edit.after))
}

pub fn is_unread(entry: &PastEntry) -> bool {
    entry.kind() == Kind::File && entry.sha256.is_none()
}

/// `edits` are the run's, in their order. What the run did not change stays as it is now.
pub fn verdict(edits: &[PastEdit], now: &PastEntry) -> Verdict {
    let sides: Vec<(&PastEntry, &PastEntry)> =
        edits.iter().filter_map(|edit| edit.before.entry().zip(edit.after.entry())).collect();
    let Some(&(original, _)) = sides.first() else { return Verdict::Edited };
    let rewrite = first_rewrite(edits);
    let is_back = |(before, _): &(&PastEntry, _)| !is_unread(before) && holds(now, before);
    let content = rewrite.filter(|first| !sides.get(*first).is_some_and(is_back));
    // A rollback that did not finish can leave the work of any of the run's commits.
    let mut left = sides.iter().skip(rewrite.unwrap_or(0)).map(|(_, after)| after);

    if now.kind() != original.kind() {
        let is_untouched = content.is_some() && left.any(|after| is_as_left(now, after));
        return if is_untouched {
            Verdict::Restore { content, attributes: attributes_of(original) }
        } else {
            Verdict::Edited
        };
    }
    if content.is_some() && !left.any(|after| holds(now, after)) {
        return Verdict::Edited;
    }
    let mut attributes = attributes_of(now);
    for (index, attribute) in attributes.iter_mut().enumerate().filter(|_| now.kind() != Kind::Absent) {
        let of = |entry: &PastEntry| attributes_of(entry)[index];
        let is_the_runs =
            |after: &PastEntry| after.kind() == now.kind() && of(after).is_none_or(|it| Some(it) == *attribute);
        if sides.iter().all(|(before, after)| of(before) == of(after)) {
            continue;
        }
        if *attribute != of(original) && !sides.iter().any(|(_, after)| is_the_runs(after)) {
            return Verdict::Edited;
        }
        *attribute = of(original);
    }
    Verdict::Restore { content, attributes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Attributes, Edited, Entry};

    /// `-` is nothing, `/` a folder, `>x` a link, `?` a file too large to read, and any other word a file's content.
    /// A mode may follow a colon.
    fn entry(text: &str) -> PastEntry {
        let (what, mode) = text.split_once(':').map_or((text, None), |(what, mode)| (what, mode.parse().ok()));
        let kind = match what {
            "-" => Kind::Absent,
            "/" => Kind::Directory,
            _ => what.strip_prefix('>').map_or(Kind::File, |to| Kind::Link(to.into())),
        };
        let content = (kind == Kind::File && what != "?").then(|| what.as_bytes().into());
        PastEntry::of(&Entry { kind, content, attributes: Attributes { mode, ..Attributes::default() } })
    }

    /// `states` are what the run took the path through.
    fn judged(states: &str, now: &str) -> Option<(Option<usize>, Option<u32>)> {
        let states: Vec<PastState> = states.split(' ').map(|text| PastState::Entry(entry(text))).collect();
        let edit = |pair: &[PastState]| PastEdit {
            edited: Edited::Path("/f".into()),
            before: pair[0].clone(),
            after: pair[1].clone(),
            hidden: None,
            emptied: None,
        };
        let edits: Vec<PastEdit> = states.windows(2).map(edit).collect();
        match verdict(&edits, &entry(now)) {
            Verdict::Edited => None,
            Verdict::Restore { content, attributes } => Some((content, attributes[0])),
        }
    }

    #[test]
    fn what_the_run_left_goes_back() {
        for (states, now, content, mode) in [
            ("a:644 b:644", "b:644", Some(0), Some(644)),
            ("a:644 b:600 c:600", "b:600", Some(0), Some(644)),
            ("a:644 a:600 b:600", "b:600", Some(1), Some(644)),
            ("- a", "a:644", Some(0), None),
            ("- /", "/:755", Some(0), None),
            ("?:640 -", "-", Some(0), Some(640)),
            ("?:640 b:644", "b:644", Some(0), Some(640)),
            ("?:640 - b", "b:644", Some(0), Some(640)),
            ("a:640 - b", "b:644", Some(0), Some(640)),
            (">x:777 >y", ">y:777", Some(0), Some(777)),
            ("?:644 ?:600", "?:600", None, Some(644)),
        ] {
            assert_eq!(judged(states, now), Some((content, mode)), "{states}, now {now}");
        }
    }

    #[test]
    fn what_is_back_already_and_what_the_run_did_not_change_stay() {
        for (states, now, content, mode) in [
            ("a:644 b:600", "a:644", None, Some(644)),
            ("- a:644", "-", None, None),
            ("- a:644 -", "-", None, None),
            ("a:644 b:644", "b:600", Some(0), Some(600)),
            ("a:644 a:600", "theirs:600", None, Some(644)),
        ] {
            assert_eq!(judged(states, now), Some((content, mode)), "{states}, now {now}");
        }
    }

    #[test]
    fn an_edit_since_is_refused() {
        for (states, now) in [
            ("a:644 b:644", "theirs:644"),
            ("a:644 b:644", "-"),
            ("a:644 b:644", ">b"),
            ("a:644 b:600", "b:400"),
            ("a:644 a:600", "-"),
            ("a:644 -", "theirs:644"),
            ("- a:644", "theirs:644"),
            ("- a:644", "a:600"),
            ("?:644 ?:600 -", "/:755"),
            ("?:644 b:644", "theirs:644"),
            ("?:644 -", "theirs:644"),
            (">x >y", ">z"),
        ] {
            assert_eq!(judged(states, now), None, "{states}, now {now}");
        }
    }
}

//! Text that remembers where each piece of it was written.

use std::sync::Arc;

use super::syntax::Quoting;
use crate::model::Location;

/// Stands for text that only running the script would tell.
pub const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

/// A value that passes either limit counts as unknown.
const MOST_PIECES: usize = 128;
const LONGEST_TEXT: usize = 16 << 10;

/// Where a piece can be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In this variable of the unit, which may not be set yet.
    Unit(Arc<str>),
    /// At this offset of a script, where `length` bytes stand now.
    Script { file: Arc<str>, start: usize, length: usize, quoting: Quoting },
    /// Nowhere that is safe.
    Computed,
    /// Nowhere, and whether it is there at all depends on a condition.
    Conditional,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub text: Arc<str>,
    pub origin: Origin,
    /// `None` for a variable that nothing sets.
    pub at: Option<Location>,
    /// A script gives this text only because its origin is empty.
    pub is_default: bool,
}

impl Piece {
    pub fn new(text: &str, origin: Origin, at: Option<&Location>) -> Self {
        Self { text: text.into(), origin, at: at.cloned(), is_default: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value(pub Arc<[Piece]>);

impl From<Piece> for Value {
    fn from(piece: Piece) -> Self {
        Self([piece].into())
    }
}

impl Value {
    pub fn computed(text: &str, at: &Location) -> Self {
        Piece::new(text, Origin::Computed, Some(at)).into()
    }

    pub(super) fn unknown(at: &Location) -> Self {
        Self::computed(&UNKNOWN.to_string(), at)
    }

    pub(super) fn joined(values: impl IntoIterator<Item = Self>, at: &Location) -> Self {
        let (mut pieces, mut length) = (Vec::new(), 0);
        for value in values {
            pieces.extend(value.0.iter().cloned());
            length += value.0.iter().map(|piece| piece.text.len()).sum::<usize>();
            if pieces.len() > MOST_PIECES || length > LONGEST_TEXT {
                return Self::unknown(at);
            }
        }
        Self(pieces.into())
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for piece in self.0.iter() {
            if piece.origin == Origin::Conditional { text.push(UNKNOWN) } else { text.push_str(&piece.text) }
        }
        text
    }

    pub(super) fn is_empty(&self) -> Option<bool> {
        is_empty(&self.text())
    }

    /// This empty value, standing for `default` until something is written at its origin.
    pub(super) fn defaulting_to(&self, default: &Self, at: &Location) -> Self {
        let origin = self.0.first().map_or(Origin::Computed, |piece| piece.origin.clone());
        Piece { is_default: true, ..Piece::new(&default.text(), origin, Some(at)) }.into()
    }

    /// What is sure of a variable that holds this value or `other`.
    pub(super) fn or(&self, other: &Self, condition: &Location) -> Self {
        if self == other {
            return self.clone();
        }
        if let ([one], [two]) = (&*self.0, &*other.0)
            && one.origin == two.origin
            && (one.is_default || two.is_default)
        {
            return self.defaulting_to(&Self::unknown(condition), condition);
        }
        let doubted = |piece: &Piece| {
            let at = piece.at.as_ref().filter(|_| !matches!(piece.origin, Origin::Unit(_))).unwrap_or(condition);
            Piece::new(&piece.text, Origin::Conditional, Some(at))
        };
        let shared = self.0.iter().zip(other.0.iter()).take_while(|(one, two)| one == two).count();
        let (one, two) = (&self.0[shared..], &other.0[shared..]);
        let tail = one.iter().rev().zip(two.iter().rev()).take_while(|(one, two)| one == two).count();
        let (one, ending) = one.split_at(one.len() - tail);
        let two = &two[..two.len() - tail];
        // The alternatives must not read as one word.
        let gap = (!one.is_empty() && !two.is_empty()).then(|| Piece::new(" ", Origin::Conditional, Some(condition)));
        let middle = one.iter().map(doubted).chain(gap).chain(two.iter().map(doubted));
        let pieces = self.0[..shared].iter().cloned().chain(middle).chain(ending.iter().cloned());
        Self::joined([Self(pieces.collect())], condition)
    }
}

pub(super) fn is_empty(text: &str) -> Option<bool> {
    Some(text.is_empty()).filter(|is_empty| *is_empty || text.chars().any(|c| c != UNKNOWN))
}

pub(super) fn known(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.contains(UNKNOWN))
}

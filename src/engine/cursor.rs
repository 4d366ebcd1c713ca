//! Where a host stands in a play: in which blocks, includes and flushes, and at which step of each.

use std::sync::Arc;

use super::notices::Cause;
use crate::model::{Error, Location};
use crate::playbook::{Block, Step, Steps, Var};

/// Grows as a host goes on, and is the same for hosts at the same step.
pub type Position = Vec<usize>;

const TASKS: usize = 0;
const RESCUE: usize = 1;
const ALWAYS: usize = 2;

#[derive(Clone, Default)]
pub struct Cursor {
    /// Outermost first.
    frames: Vec<Frame>,
}

/// A part of a block, one pass through an include, or one handler of a flush.
#[derive(Clone)]
pub struct Section {
    pub steps: Steps,
    /// The item of an include's loop.
    pub bound: Vec<(String, Var)>,
    /// False if only an apply can tell whether it runs.
    pub is_sure: bool,
    /// The change that led here.
    pub cause: Cause,
    /// In a flush, the key of its one handler.
    pub handler: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Play,
    Block,
    Include(Location),
    Handlers { is_last: bool },
}

#[derive(Clone)]
struct Frame {
    kind: Kind,
    sections: Arc<[Section]>,
    section: usize,
    at: usize,
    may_rescue: bool,
    /// A task of the block has not failed in the preview, and might in the apply.
    may_fail: bool,
    /// In a `rescue` that only such a failure leads to.
    is_doubtful: bool,
    /// The preview could not tell what runs in here.
    is_uncertain: bool,
    /// A task of this section has changed something.
    has_changed: bool,
    /// Goes on outwards once `always` is done.
    failure: Option<Error>,
}

impl Section {
    pub fn of(steps: &Steps, is_sure: bool) -> Self {
        Self { steps: steps.clone(), bound: Vec::new(), is_sure, cause: Cause::Nothing, handler: None }
    }
}

impl Frame {
    fn step(&self) -> Option<&Step> {
        self.sections.get(self.section)?.steps.get(self.at)
    }

    fn has_ahead(&self, section: usize) -> bool {
        self.kind == Kind::Block && self.section < section && !self.sections[section].steps.is_empty()
    }

    fn would_rescue(&self) -> bool {
        self.may_rescue && self.has_ahead(RESCUE)
    }

    fn begin(&mut self, section: usize) {
        (self.section, self.at, self.is_doubtful, self.has_changed) = (section, 0, false, false);
    }
}

impl Cursor {
    pub fn new(steps: &Steps) -> Self {
        let mut cursor = Self::default();
        cursor.enter(Kind::Play, vec![Section::of(steps, true)], false);
        cursor
    }

    /// None at the end of the play.
    pub fn step(&self) -> Option<&Step> {
        self.frames.last()?.step()
    }

    pub fn is_done(&self) -> bool {
        self.step().is_none()
    }

    pub fn position(&self) -> Position {
        self.frames.iter().flat_map(|frame| [frame.section, frame.at]).collect()
    }

    pub fn kind(&self) -> Option<&Kind> {
        self.frames.last().map(|frame| &frame.kind)
    }

    pub fn is_within(&self, kind: &Kind) -> bool {
        self.frames.iter().any(|frame| frame.kind == *kind)
    }

    /// The changes that led here, and to which nothing has been added since.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        let frames = self.frames.iter().filter(|frame| !frame.has_changed);
        frames.filter_map(|frame| Some(&frame.sections.get(frame.section)?.cause))
    }

    pub fn note_change(&mut self) {
        self.frames.iter_mut().for_each(|frame| frame.has_changed = true);
    }

    /// The key of the handler that the current task is.
    pub fn handler(&self) -> Option<&String> {
        self.frames.last().and_then(|frame| frame.sections.get(frame.section)?.handler.as_ref())
    }

    /// Whether this is a `rescue` that the preview has no failure for.
    pub fn is_doubtful(&self) -> bool {
        self.frames.iter().any(|frame| frame.is_doubtful)
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        self.frames.iter().filter_map(|frame| frame.sections.get(frame.section))
    }

    pub fn is_sure(&self) -> bool {
        self.sections().all(|section| section.is_sure) && !self.is_doubtful()
    }

    pub fn is_uncertain(&self) -> bool {
        self.frames.iter().any(|frame| frame.is_uncertain)
    }

    pub fn has_rescue(&self) -> bool {
        self.frames.iter().any(Frame::would_rescue)
    }

    pub fn has_always(&self) -> bool {
        self.frames.iter().any(|frame| frame.has_ahead(ALWAYS))
    }

    /// The failure with which the play will end, once the `always` sections are done.
    pub fn doom(&self) -> Option<&Error> {
        self.frames.iter().take_while(|frame| !frame.would_rescue()).find_map(|frame| frame.failure.as_ref())
    }

    pub fn enter(&mut self, kind: Kind, sections: Vec<Section>, is_uncertain: bool) {
        let (section, at, may_fail, is_doubtful, has_changed, failure) = Default::default();
        let (sections, may_rescue) = (sections.into(), true);
        self.frames.push(Frame {
            kind,
            sections,
            section,
            at,
            may_rescue,
            may_fail,
            is_doubtful,
            is_uncertain,
            has_changed,
            failure,
        });
        self.settle();
    }

    pub fn enter_block(&mut self, Block { tasks, rescue, always }: &Block) {
        self.enter(Kind::Block, [tasks, rescue, always].map(|steps| Section::of(steps, true)).into(), false);
    }

    pub fn advance(&mut self) {
        self.frames.last_mut().into_iter().for_each(|frame| frame.at += 1);
        self.settle();
    }

    /// Has a preview go through the nearest `rescue` too.
    pub fn note_that_it_may_fail(&mut self) {
        self.frames.iter_mut().rfind(|frame| frame.would_rescue()).into_iter().for_each(|frame| frame.may_fail = true);
    }

    /// Goes to the nearest `rescue` or `always`, or else to the play's last step.
    pub fn fail(&mut self, mut error: Error) {
        while let Some(frame) = self.frames.last_mut() {
            error = frame.failure.take().unwrap_or(error);
            if frame.would_rescue() {
                return frame.begin(RESCUE);
            } else if frame.has_ahead(ALWAYS) {
                frame.failure = Some(error);
                return frame.begin(ALWAYS);
            } else if frame.kind == Kind::Play {
                frame.failure = Some(error);
                return self.end();
            }
            self.frames.pop();
        }
    }

    /// After another host's failure, only the `always` sections are left. Returns whether the current task is given up.
    pub fn abandon(&mut self, error: Error) -> bool {
        self.frames.iter_mut().for_each(|frame| frame.may_rescue = false);
        match self.frames.iter_mut().find(|frame| frame.kind == Kind::Block && frame.section == ALWAYS) {
            Some(frame) => {
                frame.failure = Some(error);
                false
            }
            None => {
                self.fail(error);
                true
            }
        }
    }

    /// Goes to the play's last step.
    pub fn end(&mut self) {
        let doom = self.doom().cloned();
        self.frames.truncate(1);
        for play in &mut self.frames {
            (play.at, play.failure) = (play.sections[0].steps.len().saturating_sub(1), doom.clone());
        }
    }

    /// Moves past the ends of sections, to the next step.
    fn settle(&mut self) {
        while let Some(frame) = self.frames.last_mut().filter(|it| it.step().is_none() && it.kind != Kind::Play) {
            if frame.kind == Kind::Block && frame.section == TASKS {
                frame.begin(if frame.may_fail { RESCUE } else { ALWAYS });
                frame.is_doubtful = frame.may_fail;
            } else if frame.section + 1 < frame.sections.len() {
                frame.begin(frame.section + 1);
            } else if let Some(error) = self.frames.pop().and_then(|frame| frame.failure) {
                self.fail(error);
            } else {
                self.frames.last_mut().into_iter().for_each(|frame| frame.at += 1);
            }
        }
    }
}

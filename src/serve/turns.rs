//! Which probe is next. Probes that fall due together take turns, and a stall leaves no pile.

use std::collections::VecDeque;

use super::slots::Slot;

#[derive(Debug, Default)]
pub struct Turns(VecDeque<String>);

impl Turns {
    /// A probe that is waiting already keeps its one place.
    pub fn add(&mut self, slots: &[Slot]) {
        for slot in slots {
            if !self.0.contains(&slot.probe) {
                self.0.push_back(slot.probe.clone());
            }
        }
    }

    pub fn take(&mut self) -> Option<String> {
        self.0.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn none_starves_when_only_one_runs_a_minute_and_a_stall_leaves_one_turn_each() {
        let slots = ["a", "b", "c"].map(|probe| Slot { probe: probe.into(), at: Timestamp::UNIX_EPOCH });
        let mut turns = Turns::default();
        let ran = (0..6).map(|_| {
            turns.add(&slots);
            turns.take().unwrap()
        });
        assert_eq!(String::from_iter(ran), "abcabc");
        (0..60).for_each(|_| turns.add(&slots));
        assert_eq!(String::from_iter(std::iter::from_fn(|| turns.take())), "abc");
    }
}

//! Shares streams out among workers, in proportion to their slots.

use crate::cluster::Worker;

pub(super) struct Spread(Vec<Load>);

struct Load {
    worker: Worker,
    streams: usize,
}

impl Load {
    /// Streams for each slot, if it had this many.
    fn with(&self, streams: usize) -> f64 {
        streams as f64 / self.worker.slots as f64
    }

    fn with_one_more(&self) -> f64 {
        self.with(self.streams + 1)
    }
}

impl Spread {
    /// `readers` names a worker once for each stream that it has.
    pub(super) fn new<'a>(
        workers: impl Iterator<Item = &'a Worker>,
        readers: impl Iterator<Item = &'a Worker>,
    ) -> Self {
        let mut spread =
            Self(workers.map(|worker| Load { worker: worker.clone(), streams: 0 }).collect());
        for worker in readers {
            if let Some(load) = spread.load_of(&worker.name) {
                load.streams += 1;
            }
        }
        spread
    }

    /// Gives one more stream to the worker with the most room.
    pub(super) fn place(&mut self) -> Option<Worker> {
        let load = self.roomiest()?;
        load.streams += 1;
        Some(load.worker.clone())
    }

    /// Moves one of a worker's streams, if its new worker would still be less loaded than this one
    /// is now. So no stream ever moves back.
    pub(super) fn shift_from(&mut self, worker: &str) -> bool {
        let best = self.roomiest().map_or(f64::INFINITY, |load| load.with_one_more());
        let Some(from) = self.load_of(worker).filter(|from| best < from.with(from.streams)) else {
            return false;
        };
        from.streams -= 1;
        self.place().is_some()
    }

    fn roomiest(&mut self) -> Option<&mut Load> {
        self.0.iter_mut().min_by(|a, b| a.with_one_more().total_cmp(&b.with_one_more()))
    }

    fn load_of(&mut self, worker: &str) -> Option<&mut Load> {
        self.0.iter_mut().find(|load| load.worker.name == worker)
    }
}

#[cfg(test)]
mod tests {
    use tabletide_common::Timestamp;
    use tabletide_proto::worker::Hello;

    use super::*;

    #[test]
    fn a_new_worker_takes_its_share_and_then_nothing_moves() {
        let worker = |name: &str, slots| {
            Worker::open(&Hello { name: name.into(), slots, ..Hello::default() }, Timestamp(0)).0
        };
        let workers = [worker("old", 1), worker("new", 2)];
        let mut spread = Spread::new(workers.iter(), [&workers[0]; 9].into_iter());
        assert_eq!((0..9).filter(|_| spread.shift_from("old")).count(), 6);
        assert!(!spread.shift_from("new"));
        assert_eq!(spread.place().unwrap().name, "new");
    }
}

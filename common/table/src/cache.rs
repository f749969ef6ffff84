//! What a store remembers of immutable objects. Losing any of it costs only time.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;

/// About what a key and its links take.
const ENTRY_BYTES: usize = 256;

/// Forgets the least recently used values when all together exceed a size.
pub(crate) struct Cache<K, V> {
    capacity: usize,
    held: Mutex<Held<K, V>>,
}

struct Held<K, V> {
    values: LruCache<K, (V, usize)>,
    bytes: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, held: Mutex::new(Held { values: LruCache::unbounded(), bytes: 0 }) }
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.held().values.get(key).map(|(value, _)| value.clone())
    }

    pub(crate) fn put(&self, key: K, value: V, bytes: usize) {
        let bytes = bytes + ENTRY_BYTES;
        if bytes > self.capacity {
            return;
        }
        let mut held = self.held();
        held.bytes += bytes;
        held.bytes -= held.values.put(key, (value, bytes)).map_or(0, |(_, replaced)| replaced);
        while held.bytes > self.capacity
            && let Some((_, (_, freed))) = held.values.pop_lru()
        {
            held.bytes -= freed;
        }
    }

    pub(crate) fn forget(&self, key: &K) {
        let mut held = self.held();
        held.bytes -= held.values.pop(key).map_or(0, |(_, freed)| freed);
    }

    /// Looks at every key.
    pub(crate) fn forget_where(&self, is_dead: impl Fn(&K) -> bool)
    where
        K: Clone,
    {
        let dead: Vec<_> = self
            .held()
            .values
            .iter()
            .map(|(key, _)| key)
            .filter(|key| is_dead(key))
            .cloned()
            .collect();
        dead.iter().for_each(|key| self.forget(key));
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.held().values.len()
    }

    fn held(&self) -> MutexGuard<'_, Held<K, V>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let cache = Cache::new(2 * (1000 + ENTRY_BYTES));
        for key in ["a", "b", "b"] {
            cache.put(key, (), 1000);
        }
        cache.get(&"a");
        cache.put("c", (), 1000);
        cache.put("too large", (), 9000);
        let held = ["a", "b", "c", "too large"].map(|key| cache.get(&key).is_some());
        assert_eq!(held, [true, false, true, false]);
    }
}

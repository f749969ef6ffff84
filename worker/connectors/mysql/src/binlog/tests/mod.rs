//! Seeded property tests. Values are encoded here as MySQL does it, and must come out again; and
//! the seeds of `fuzz/`, which a real server wrote, must survive any damage.

mod damage;
mod documents;
mod events;
mod values;

use rand::SeedableRng;
use rand::rngs::StdRng;

fn rng() -> StdRng {
    StdRng::seed_from_u64(3306)
}

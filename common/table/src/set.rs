//! What can be done with file sets without reading their files.

use arrow::datatypes::Schema;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tabletide_common::Result;
use tabletide_proto::stored::FileSet;

use crate::schema;

/// The rows of all the sets in order, under the union of their schemas. `None` for no sets.
pub fn concat(sets: Vec<FileSet>) -> Result<Option<FileSet>> {
    let mut sets = sets.into_iter();
    let Some(mut all) = sets.next() else { return Ok(None) };
    for mut next in sets {
        if next.schema != all.schema {
            align(&mut all, &mut next)?;
        }
        all.files.append(&mut next.files);
    }
    Ok(Some(all))
}

/// Gives both sets the union of their schemas.
fn align(older: &mut FileSet, newer: &mut FileSet) -> Result<()> {
    let schemas = [schema::decode(&older.schema)?, schema::decode(&newer.schema)?];
    let fields = schema::union(schemas[0].fields(), schemas[1].fields())?;
    let mut metadata = schemas[0].metadata().clone();
    for own in schemas.iter().flat_map(|schema| schema.fields()) {
        let was_typed = !own.data_type().is_string() && !own.data_type().is_null();
        if was_typed && fields.find(own.name()).is_some_and(|(_, now)| now.data_type().is_string())
        {
            metadata.insert(mixed_key(own.name()), String::new());
        }
    }
    let union = Schema::new_with_metadata(fields, metadata);
    let encoded = schema::encode(&union)?;
    for (set, own) in [older, newer].into_iter().zip(schemas) {
        if own.fields() != union.fields() {
            set.files.iter_mut().for_each(|file| file.drifted = true);
        }
        set.schema = encoded.clone();
    }
    Ok(())
}

/// Marks a column that is text only because its type changed within the set. Equal values may
/// then be spelled in several ways, so it must not pass for one that `types=` made text.
pub(crate) fn mixed_key(column: &str) -> String {
    format!("{}mixed.{column}", schema::NOTE_PREFIX)
}

/// Each column's name, and its type as Polars spells it.
pub fn columns(set: &FileSet) -> Result<Vec<(String, String)>> {
    let schema = schema::decode(&set.schema)?;
    Ok(schema.fields().iter().map(|field| (field.name().clone(), schema::spell(field))).collect())
}

/// A stored schema as a runner takes it.
pub fn schema_base64(schema: &[u8]) -> String {
    STANDARD.encode(schema)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, StringArray};

    use super::*;
    use crate::testing::{Scratch, batch, ints, texts};

    #[tokio::test]
    async fn only_files_of_an_older_schema_drift() {
        let store = Scratch::new();
        let older = store.write(&[batch([("id", Arc::new(Int32Array::from(vec![1])))])]).await;
        let newer = store.write(&[batch([("id", ints([2])), ("note", texts(["x"]))])]).await;
        let drifted = |set: &FileSet| set.files.iter().map(|file| file.drifted).collect::<Vec<_>>();

        assert_eq!(concat(Vec::new()).unwrap(), None);
        let same = concat(vec![older.clone(), older.clone()]).unwrap().unwrap();
        assert_eq!(drifted(&same), [false, false]);

        let all = concat(vec![older.clone(), newer, older]).unwrap().unwrap();
        assert_eq!(drifted(&all), [true, false, true]);
        let notes = Arc::new(StringArray::from(vec![None, Some("x"), None]));
        assert_eq!(store.read(&all).await, batch([("id", ints([1, 2, 1])), ("note", notes)]));
        let spelled = [("id", "Int64"), ("note", "String")].map(|(a, b)| (a.into(), b.into()));
        assert_eq!(columns(&all).unwrap(), spelled);
    }
}

//! Full-text and vector searches, as saved cases store them.

use serde::{Deserialize, Serialize};

use super::Value;

/// A search of one column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Search {
    Text {
        column: String,
        query: TextQuery,
    },
    /// The `k` rows nearest to the origin by squared distance, from every partition.
    Nearest {
        column: String,
        k: usize,
        /// Whether Lance recomputes exact distances.
        #[serde(default)]
        refine: bool,
    },
}

/// A full-text query. Each string is a list of words separated by spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum TextQuery {
    AnyWord(String),
    AllWords(String),
    Phrase(String),
    /// One of the words of `must`, and none of `must_not`.
    Boolean {
        must: String,
        must_not: String,
    },
}

impl Search {
    pub fn get_column(&self) -> &str {
        let (Self::Text { column, .. } | Self::Nearest { column, .. }) = self;
        column
    }

    /// Returns the distance that [`Self::Nearest`] reports for `vector`, unless it is null.
    pub fn compute_distance(vector: &Value) -> Option<f64> {
        let elements =
            vector.as_list()?.iter().map(|element| element.as_float().map(|number| number as f32));
        let elements: Vec<f32> = elements.collect::<Option<_>>()?;
        Some(crate::distance::compute_distance(&elements, &vec![0.0; elements.len()], "l2").into())
    }

    /// Returns the simplest search of the same kind.
    pub fn shrink(&self) -> Self {
        match self.clone() {
            Self::Nearest { column, k, .. } => Self::Nearest { column, k, refine: false },
            Self::Text {
                column,
                query:
                    TextQuery::AnyWord(words)
                    | TextQuery::AllWords(words)
                    | TextQuery::Phrase(words)
                    | TextQuery::Boolean { must: words, .. },
            } => Self::Text { column, query: TextQuery::AnyWord(words) },
        }
    }
}

impl TextQuery {
    /// Whether it matches `text`, none of whose words a tokenizer stems or drops.
    pub fn matches(&self, text: &str) -> bool {
        let has_word = |word: &str| text.split(' ').any(|token| token == word);
        match self {
            Self::AnyWord(words) => words.split(' ').any(has_word),
            Self::AllWords(words) => words.split(' ').all(has_word),
            Self::Phrase(words) => format!(" {text} ").contains(&format!(" {words} ")),
            Self::Boolean { must, must_not } => {
                must.split(' ').any(has_word) && !must_not.split(' ').any(has_word)
            }
        }
    }
}

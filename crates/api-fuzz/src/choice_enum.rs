//! Declares the enums among which steps choose.

/// Adds the traits that cases, tags and the generator need. The first variant is the default, to
/// which shrinking returns, so it must be the plainest.
macro_rules! choice_enum {
    ($(#[$attribute:meta])* pub enum $name:ident { $($variants:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            #[default]
            $($variants)*
        }
    };
}

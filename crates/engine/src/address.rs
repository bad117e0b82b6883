//! Row addresses, and the result of remapping one.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The id of a fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FragmentId(pub u32);

impl FragmentId {
    /// The id that Lance reserves for the address of a removed row.
    pub const TOMBSTONE: Self = Self(u32::MAX);

    /// The address of the row at `offset` in this fragment.
    pub const fn at(self, offset: u32) -> Address {
        Address((self.0 as u64) << 32 | offset as u64)
    }
}

impl fmt::Display for FragmentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A row address, `fragment << 32 | offset`. Saved as `"fragment:offset"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address(pub u64);

impl Address {
    /// The value that Lance stores as the address of a removed row.
    pub const TOMBSTONE: Self = Self(u64::MAX);

    /// The fragment that holds the row.
    pub const fn fragment(self) -> FragmentId {
        FragmentId((self.0 >> 32) as u32)
    }

    /// The row's position in its fragment.
    pub const fn offset(self) -> u32 {
        self.0 as u32
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "({}, {})", self.fragment(), self.offset())
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        format!("{}:{}", address.fragment(), address.offset())
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Parses `fragment:offset`, `(fragment, offset)`, or a decimal or `0x` number.
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse_u64 = |part: &str| match part.trim().split_at_checked(2) {
            Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
            _ => part.trim().parse().ok(),
        };
        let parse_u32 = |part| u32::try_from(parse_u64(part)?).ok();
        let split_parenthesized =
            || text.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',');
        let address = match text.split_once(':').or_else(split_parenthesized) {
            Some((fragment, offset)) => parse_u32(fragment)
                .zip(parse_u32(offset))
                .map(|(id, offset)| FragmentId(id).at(offset)),
            None => parse_u64(text).map(Self),
        };
        address.ok_or_else(|| {
            format!("{text:?} is not an address such as 3:17, 12884901905 or 0x300000011")
        })
    }
}

/// The result of remapping one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The remap does not cover the address, so it stays as it is.
    Unaffected,
    /// The row is gone.
    Deleted,
    /// The row is now at this address.
    Moved(Address),
}

impl Outcome {
    /// Returns the new value of `address`, or `None` if its row is deleted.
    pub fn applied_to(self, address: Address) -> Option<Address> {
        match self {
            Self::Unaffected => Some(address),
            Self::Deleted => None,
            Self::Moved(to) => Some(to),
        }
    }

    /// The outcome without its address.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Unaffected => "unaffected",
            Self::Deleted => "deleted",
            Self::Moved(_) => "moved",
        }
    }
}

/// Converts the result of Lance's `RowAddrRemap::get`.
impl From<Option<Option<u64>>> for Outcome {
    fn from(result: Option<Option<u64>>) -> Self {
        match result {
            None => Self::Unaffected,
            Some(None) => Self::Deleted,
            Some(Some(to)) => Self::Moved(Address(to)),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Moved(to) => write!(f, "moved to {to}"),
            _ => f.write_str(self.kind()),
        }
    }
}

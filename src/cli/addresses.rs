//! Parses row addresses from a list, or from a CSV column as spreadsheets export it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use engine::address::Address;
use itertools::Itertools;

/// The accepted names of the address column in order of preference, without separators.
const COLUMN_NAMES: [&str; 6] =
    ["oldaddr", "oldaddress", "rowaddr", "rowaddress", "addr", "address"];
const DELIMITERS: [u8; 4] = *b",;\t|";
const THOUSANDS_SEPARATORS: [char; 7] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// Above this, a number that was stored as a float may have lost its last digits.
const LARGEST_EXACT_FLOAT: u64 = (1 << f64::MANTISSA_DIGITS) - 1;

/// A non-blank row.
struct CsvRow {
    line: u64,
    cells: Vec<String>,
}

/// The data rows, and the index of the address column.
struct AddressTable {
    rows: Vec<CsvRow>,
    column: usize,
    width: usize,
}

/// Parses the contents of a file.
pub fn parse_addresses(bytes: &[u8]) -> Result<Vec<Address>> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let table = AddressTable::read(&text)?;
    let address = |row: &CsvRow| table.parse_row(row).with_context(|| format!("line {}", row.line));
    table.rows.iter().map(address).collect()
}

impl AddressTable {
    fn read(text: &str) -> Result<Self> {
        // Excel's first line, as in `sep=;`. Its line break stays, to preserve line numbers.
        let (delimiters, text) = match text.strip_prefix("sep=").map(str::as_bytes) {
            Some(&[delimiter, b'\n', ..]) => (vec![delimiter], &text["sep=;".len()..]),
            _ => (DELIMITERS.to_vec(), text),
        };
        let mut candidates = Vec::new();
        for &delimiter in &delimiters {
            candidates.extend(Self::from_header_row(parse_rows(text, delimiter)?)?);
        }
        // The right delimiter is the one that splits the header.
        Ok(match candidates.into_iter().rev().max_by_key(|table| table.width) {
            Some(table) => table,
            None => Self { rows: parse_rows(text, delimiters[0])?, column: 0, width: 1 },
        })
    }

    /// Takes the rows below the first header row, or returns `None` if there is none.
    fn from_header_row(mut rows: Vec<CsvRow>) -> Result<Option<Self>> {
        let with_heading =
            |(position, row): (_, &CsvRow)| Some((position, row.find_address_columns()?));
        let Some((position, columns)) = rows.iter().enumerate().find_map(with_heading) else {
            return Ok(None);
        };
        let mut below = rows.split_off(position + 1);
        let Some((header, titles)) = rows.split_last() else { return Ok(None) };
        ensure!(columns.len() == 1, "line {}: two columns have the same heading", header.line);
        let is_address = |row: &&CsvRow| row.cells.iter().all(|cell| parse_address(cell).is_ok());
        if let Some(row) = titles.iter().find(is_address) {
            bail!("line {}: an address is above the header in line {}", row.line, header.line);
        }
        // Concatenated files repeat their header.
        below.retain(|row| row.cells != header.cells);
        Ok(Some(Self { rows: below, column: columns[0], width: header.cells.len() }))
    }

    fn parse_row(&self, CsvRow { cells, .. }: &CsvRow) -> Result<Address> {
        ensure!(
            cells.iter().skip(self.width).all(String::is_empty),
            "{cells:?} are too many cells. Write an address as 4294967299 or 1:3, and name its \
             column `old_addr` if there are others"
        );
        // An unquoted decimal comma splits 4,29E+09 into what looks like two columns.
        if let Some(next) = cells.get(self.column + 1)
            && let Some((digits, _)) = next.split_once("E+")
            && digits.parse::<u64>().is_ok()
        {
            return Err(create_rounding_error(&format!("{},{next}", cells[self.column])));
        }
        parse_address(cells.get(self.column).map_or("", String::as_str))
    }
}

impl CsvRow {
    /// If this is a header row, returns the columns with the most preferred name.
    fn find_address_columns(&self) -> Option<Vec<usize>> {
        let letters = |cell: &String| cell.to_lowercase().replace([' ', '\u{a0}', '_', '-'], "");
        let names = self.cells.iter().map(letters).collect_vec();
        let columns = |heading| names.iter().positions(|name| name == heading).collect_vec();
        COLUMN_NAMES.into_iter().map(columns).find(|columns| !columns.is_empty())
    }
}

fn parse_rows(text: &str, delimiter: u8) -> Result<Vec<CsvRow>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    let mut rows = Vec::new();
    for record in builder.from_reader(text.as_bytes()).records() {
        let record = record?;
        // A record's position is before any empty lines that precede it.
        let start = record.position().context("a record without a position")?;
        let empty_lines =
            text.as_bytes()[start.byte() as usize..].iter().take_while(|&&b| b == b'\n');
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned());
        // The comma in an unquoted `(1, 3)` is not a delimiter.
        let cells = cells.coalesce(|left, right| {
            let is_pair = left.starts_with('(') && !left.contains(')') && right.ends_with(')');
            if is_pair { Ok(format!("{left}, {right}")) } else { Err((left, right)) }
        });
        let cells = cells.collect_vec();
        if cells.iter().any(|cell| cell.bytes().any(|byte| !DELIMITERS.contains(&byte))) {
            rows.push(CsvRow { line: start.line() + empty_lines.count() as u64, cells });
        }
    }
    Ok(rows)
}

/// Parses one cell, which a spreadsheet may have formatted as a number.
fn parse_address(cell: &str) -> Result<Address> {
    let cell = cell.trim_end_matches(';');
    let error = match cell.parse() {
        Ok(address) => return Ok(address),
        Err(error) => error,
    };
    if let Some(number) =
        THOUSANDS_SEPARATORS.into_iter().find_map(|separator| parse_grouped_digits(cell, separator))
    {
        return Ok(Address(number));
    }
    let whole = cell.strip_suffix(".0").or(cell.strip_suffix(".00"));
    match whole.and_then(|digits| digits.parse().ok()) {
        Some(number @ ..=LARGEST_EXACT_FLOAT) => Ok(Address(number)),
        Some(_) => Err(create_rounding_error(cell)),
        None if cell.to_uppercase().contains("E+") => Err(create_rounding_error(cell)),
        None => bail!("{error}. A header must name the column `old_addr` or `_rowaddr`"),
    }
}

/// Parses a number such as 4,294,967,299. With only one `separator`, it could be a fragment and an offset.
fn parse_grouped_digits(cell: &str, separator: char) -> Option<u64> {
    let groups = cell.split(separator).collect_vec();
    let (first, rest) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len())
        && rest.len() >= 2
        && rest.iter().all(|group| group.len() == 3);
    groups.concat().parse().ok().filter(|_| is_grouped)
}

fn create_rounding_error(cell: &str) -> anyhow::Error {
    anyhow!("{cell:?} has been rounded, so its row is unknown. Export the column as text")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_each_supported_file_layout() {
        for text in [
            "4294967299\n7",
            "\u{feff} (1, 3)\r\n\r\n0x7\r\n",
            "old_addr;new_addr\r\"4294967299\";1\r;\r7;",
            "old_addr,new_addr\n\"4,294,967,299\",1\n7,",
            "old_addr;new_addr\n4.294.967.299;1\n7;",
            "Moves, by address\nExported today\n\nold_addr,new_addr\n1:3,\n7,",
            "sep=;\nid;old_addr\n1,5;1:3\n2;7",
            "_rowaddr\n4294967299\n7",
            ",id,_rowaddr\n0,5,4294967299.0\n1,6,7.0",
            "new_addr\tOld Addr\n9\t1:3\n\t7",
            "old_addr\n(1, 3)\n(0, 7)",
            "note,old_addr,new_addr\n\"a,\nb\",(1, 3),(2, 0)\n,7,",
            "old_addr\n1:3\nold_addr\n7",
        ] {
            let addresses =
                parse_addresses(text.as_bytes()).unwrap_or_else(|e| panic!("{text}: {e:#}"));
            assert_eq!(addresses, [Address(4_294_967_299), Address(7)], "{text}");
        }
    }

    #[test]
    fn rejects_ambiguous_input_with_its_line_number() {
        for (text, cause) in [
            ("old_addr;new_addr\n\n4,29497E+09;", "rounded"),
            ("old_addr,new_addr\n\n4,29497E+09;", "rounded"),
            ("sep=,\nold_addr\n4.29E+09", "rounded"),
            ("old_addr\n1\n9007199254740993.0", "rounded"),
            ("old_addr,new_addr\n1,\n4,294,967,299,", "too many cells"),
            ("1:3\n\n1,3", "too many cells"),
            ("old_addr\n1\n\"1,234\"", "not an address"),
            ("old_addr,new_addr\n1,\n,5", "not an address"),
            ("\n\nid\n1", "must name the column"),
            ("\n\n1:3\nold_addr\n7", "above the header"),
            ("\n\nold_addr,old_addr\n1,2", "same heading"),
        ] {
            let error = format!("{:#}", parse_addresses(text.as_bytes()).expect_err(text));
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{text}: {error}");
        }
    }
}

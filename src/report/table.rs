//! Tables for the terminal.

use console::{Alignment, Style, measure_text_width, pad_str, style};

use super::plain;

const GAP: usize = 2;

/// Takes raw cells, and each row's look. The last column is free text, and may wrap. If the others do not fit in
/// `screen_width`, each row becomes a paragraph with a line for each cell.
pub fn table(titles: &[&str], rows: Vec<(Vec<String>, Style)>, screen_width: usize) -> String {
    let rows: Vec<(Vec<String>, Style)> =
        rows.into_iter().map(|(cells, look)| (cells.iter().map(|cell| plain(cell)).collect(), look)).collect();
    let width = |(column, title): (usize, &&str)| {
        rows.iter().map(|(cells, _)| measure_text_width(&cells[column])).fold(title.len(), usize::max) + GAP
    };
    let widths: Vec<usize> = titles.iter().enumerate().map(width).collect();
    if widths.iter().rev().skip(1).sum::<usize>() >= screen_width {
        let width = titles.iter().map(|title| title.len()).max().unwrap_or(0) + GAP;
        let paragraph = |(cells, look): &(Vec<String>, Style)| -> String {
            let lines = titles.iter().zip(cells);
            lines.map(|(title, cell)| format!("{:width$}{}\n", style(title).bold(), look.apply_to(cell))).collect()
        };
        return rows.iter().map(paragraph).collect::<Vec<_>>().join("\n");
    }
    let head = (titles.iter().map(|title| title.to_string()).collect(), Style::new().bold());
    let line = |(cells, look): &(Vec<String>, Style)| {
        let cells = cells.iter().zip(&widths).map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
        format!("{}\n", look.apply_to(cells.collect::<String>().trim_end()))
    };
    [&head].into_iter().chain(&rows).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_become_paragraphs_where_the_columns_do_not_fit() {
        let shown = |width| {
            let rows = [["broker1", "1", "a long remark"], ["b\r", "22", "-"]];
            let rows = rows.map(|row| (row.map(String::from).to_vec(), Style::new()));
            console::strip_ansi_codes(&table(&["HOST", "ID", "WHAT"], rows.into(), width)).into_owned()
        };
        assert_eq!(shown(14), "HOST     ID  WHAT\nbroker1  1   a long remark\nb\\r      22  -\n");
        assert_eq!(shown(13), "HOST  broker1\nID    1\nWHAT  a long remark\n\nHOST  b\\r\nID    22\nWHAT  -\n");
    }
}

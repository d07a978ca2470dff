//! The headline figures as an SVG bar chart.

use crate::{
    side::Side,
    table::{Column, MEMORY, POLL_CPU, READY, WRITES, rounded},
};

/// The room for a bar and the figure at its end.
const BAR_AREA: usize = 310;
const LONGEST_BAR: f64 = 240.0;
const ROW: usize = 24;

pub(crate) fn render(size: usize, columns: &[Column]) -> String {
    let longest_title = columns
        .iter()
        .map(|column| column.controller.title.len())
        .max();
    let title_width = 7 * longest_title.unwrap_or(0) + 6;
    let panel_width = title_width + BAR_AREA;
    let panel_height = ROW * (columns.len() + 2);
    let width = 2 * panel_width + 16;
    let height = 2 * panel_height + 40;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="26" font-size="15">{size} resources on one API server. Medians; shorter is better.</text>
"##
    );
    for (panel, figure) in [POLL_CPU, MEMORY, READY, WRITES].into_iter().enumerate() {
        let x = 16 + panel % 2 * panel_width;
        let y = 60 + panel / 2 * panel_height;
        let most = columns
            .iter()
            .map(|column| column.median(figure))
            .fold(f64::MIN_POSITIVE, f64::max);
        svg += &format!(
            "<text x=\"{x}\" y=\"{y}\" font-weight=\"bold\">{}</text>\n",
            figure.0
        );
        for (row, column) in columns.iter().enumerate() {
            let median = column.median(figure);
            let y = y + ROW * (row + 1);
            let left = x + title_width;
            let top = y - 13;
            let length = (median / most * LONGEST_BAR).ceil() as usize;
            let colour = if column.controller.side == Side::Go {
                "#8a94a0"
            } else {
                "#ce5a2b"
            };
            let title = &column.controller.title;
            let end = left + length + 6;
            let label = rounded(median);
            svg += &format!(
                r#"<text x="{x}" y="{y}">{title}</text><rect x="{left}" y="{top}" width="{length}" height="17" fill="{colour}"/><text x="{end}" y="{y}">{label}</text>
"#
            );
        }
    }
    svg + "</svg>\n"
}

//! The headline figures as an SVG bar chart.

use crate::{
    side::Side,
    table::{Column, MEMORY, POLL_CPU, READY, WRITES, rounded},
};

const PANEL_WIDTH: usize = 400;
const LONGEST_BAR: f64 = 240.0;
const ROW: usize = 24;

pub(crate) fn render(size: usize, columns: &[Column]) -> String {
    let panel_height = ROW * (columns.len() + 2);
    let (width, height) = (2 * PANEL_WIDTH + 16, 2 * panel_height + 40);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="26" font-size="15">{size} resources on one API server. Shorter is better.</text>
"##
    );
    for (panel, figure) in [POLL_CPU, MEMORY, READY, WRITES].into_iter().enumerate() {
        let (x, y) = (16 + panel % 2 * PANEL_WIDTH, 60 + panel / 2 * panel_height);
        let most = columns
            .iter()
            .map(|column| column.mean(figure))
            .fold(f64::MIN_POSITIVE, f64::max);
        svg += &format!(
            "<text x=\"{x}\" y=\"{y}\" font-weight=\"bold\">{}</text>\n",
            figure.0
        );
        for (row, column) in columns.iter().enumerate() {
            let (mean, y) = (column.mean(figure), y + ROW * (row + 1));
            let (left, top, length) = (x + 90, y - 13, (mean / most * LONGEST_BAR).ceil() as usize);
            let colour = if column.side == Side::Go {
                "#8a94a0"
            } else {
                "#ce5a2b"
            };
            let (title, end, label) = (column.side.title(), left + length + 6, rounded(mean));
            svg += &format!(
                r#"<text x="{x}" y="{y}">{title}</text><rect x="{left}" y="{top}" width="{length}" height="17" fill="{colour}"/><text x="{end}" y="{y}">{label}</text>
"#
            );
        }
    }
    svg + "</svg>\n"
}

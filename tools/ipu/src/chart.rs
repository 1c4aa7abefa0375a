//! The frontier of cycles against bytes, as SVG.

use itertools::Itertools;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = HEIGHT - 55.0;

/// From zero to past `largest`, in about five round steps.
fn ticks(largest: f64) -> Vec<f64> {
    let power = 10f64.powf((largest.max(5.0) / 5.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| 6.0 * step > largest);
    let step = step.unwrap_or(10.0 * power);
    (0..=(largest / step) as u32 + 1).map(|index| f64::from(index) * step).collect()
}

/// `points` are the bytes and cycles of each plan, largest first.
pub fn frontier(points: &[(u64, u64)]) -> String {
    let kibibytes = |bytes: u64| bytes as f64 / 1024.0;
    let across = ticks(points.first().map_or(0.0, |point| kibibytes(point.0)));
    let up = ticks(points.last().map_or(0.0, |point| point.1 as f64));
    let x = |value: f64| LEFT + (RIGHT - LEFT) * value / across[across.len() - 1];
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / up[up.len() - 1];
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#)
    };
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(12.0, TOP - 18.0, "start", "simulated cycles"),
        text((LEFT + RIGHT) / 2.0, HEIGHT - 12.0, "middle", "placed KiB on the fullest tile"),
    ];
    for &tick in &across {
        parts.push(format!(r##"<path d="M{:.1} {TOP}V{BOTTOM}" stroke="#ddd"/>"##, x(tick)));
        parts.push(text(x(tick), BOTTOM + 20.0, "middle", &tick.to_string()));
    }
    for &tick in &up {
        parts.push(format!(r##"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="#ddd"/>"##, y(tick)));
        parts.push(text(LEFT - 8.0, y(tick) + 4.0, "end", &tick.to_string()));
    }
    // A plan serves every budget up to the next plan's size.
    let corners =
        points.iter().map(|&(bytes, cycles)| (x(kibibytes(bytes)), y(cycles as f64))).collect_vec();
    if let Some((_, fastest)) = corners.first() {
        let steps = corners.iter().map(|(x, y)| format!("V{y:.1}H{x:.1}")).join("");
        parts.push(format!(r##"<path d="M{RIGHT} {fastest:.1}{steps}" fill="none" stroke="#1f5fa8" stroke-width="2"/>"##));
    }
    for ((x, y), (bytes, cycles)) in corners.iter().zip(points) {
        parts.push(format!(r##"<circle cx="{x:.1}" cy="{y:.1}" r="4" fill="#1f5fa8"><title>{bytes} bytes, {cycles} cycles</title></circle>"##));
    }
    parts.join("\n") + "\n</svg>\n"
}

"""`./x bench`: the case files, and how quick profiles and reports are."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import browser, relatives, tools
from harness.table import Row, print_table

CASE_FILES = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.json"))
MAX_QUERY_RATIO = 1.5
MAX_QUERY_BYTES = 10**9
MAX_REPORT_BYTES = 10**7
MAX_OPENING_SECONDS = 2
LARGE_ONE_HOT_BYTES = 10**7
MIN_STORE_PERCENT = 60


def profile_rows() -> list[Row]:
    figures = json.loads(tools.call(tools.BIN_DIR / "examples" / "large_profile"))
    load, query = figures["load_seconds"], max(figures["query_seconds"].values())
    return [
        Row(
            f"the slowest query of {figures['samples']:,} samples",
            f"{query:.2f} s",
            f"{load:.2f} s to load them; a plain read takes {figures['plain_read_seconds']:.2f} s",
            f"{query / load:.2f}x <= {MAX_QUERY_RATIO}x",
            query <= MAX_QUERY_RATIO * load,
        ),
        Row(
            "  peak memory",
            f"{figures['peak_bytes'] / 1e9:.2f} GB",
            "",
            f"< {MAX_QUERY_BYTES / 1e9:g} GB",
            figures["peak_bytes"] < MAX_QUERY_BYTES,
        ),
    ]


def report_rows(folder: Path) -> list[Row]:
    model, _ = relatives.siglip(
        folder, layers=12, width=768, heads=12, hidden=3072, image=224, patch=16
    )
    report = folder / "report.html"
    tools.call(tools.IPU, "report", model, *tools.F16, "-o", report)
    size = report.stat().st_size
    with browser.chromium() as chromium:
        page = browser.new_page(chromium)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        browser.load(page, report)
        metrics = session.send("Performance.getMetrics")["metrics"]
        [seconds] = [metric["value"] for metric in metrics if metric["name"] == "TaskDuration"]
    return [
        Row(
            "the report of a 12-layer ViT on all tiles",
            f"{size / 1e6:.2f} MB",
            "",
            f"< {MAX_REPORT_BYTES / 1e6:g} MB",
            size < MAX_REPORT_BYTES,
        ),
        Row(
            "  opening it, on Chromium's main thread",
            f"{seconds:.1f} s",
            "",
            f"< {MAX_OPENING_SECONDS} s",
            seconds < MAX_OPENING_SECONDS,
        ),
    ]


def one_hot_rows(cases: Path) -> list[Row]:
    rows = json.loads(tools.call(tools.IPU, "bench", cases, "--op", "OneHot", "--json"))["rows"]
    return [
        Row(
            f"OneHot {row['case']}",
            f"{row['cycles']:,} simulated cycles",
            "the store rate",
            f"{row['share_percent']:.0f}% >= {MIN_STORE_PERCENT}%",
            row["share_percent"] >= MIN_STORE_PERCENT,
        )
        for row in rows
        if (row["value"] or 0) > LARGE_ONE_HOT_BYTES
    ]


def main() -> None:
    rows = profile_rows()
    for path in CASE_FILES:
        print(
            f"\n{path.name}: {tools.call(tools.IPU, 'bench', path, '--preset', 'stress')}", end=""
        )
    with TemporaryDirectory() as folder:
        rows += report_rows(Path(folder))
    for cases in (path for data in sys.argv[1:] for path in Path(data).glob("one-hot-cases.json")):
        rows += one_hot_rows(cases)
    print()
    print_table(rows)


if __name__ == "__main__":
    main()

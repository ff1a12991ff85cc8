"""Makes report.png from the page of a run: `python docs/images/make_report.py DIR`, in a development checkout."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from dme_plugin import write_report
from tests.report.browser import chromium, visit

picture = Path(__file__).with_name("report.png")
with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    page = browser.new_page(viewport={"width": 1200, "height": 900}, device_scale_factor=1.25)
    visit(page, write_report(sys.argv[1], out=Path(folder, "report.html")))
    page.locator("#best").screenshot(path=picture)
Image.open(picture).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)

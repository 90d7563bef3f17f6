"""Make the README's picture, docs/report.png, from the report of a shipped plan. It needs Chromium.

python3 bootstrap.py python docs/picture.py
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT = 800, 800


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.check_call([sys.executable, "-m", "bayes_itr", "run", "actg175_cd4", "--out", folder])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, offline=True)
        page.goto(Path(folder, "report.html").as_uri())
        screens = [page.screenshot()]
        page.evaluate("document.querySelector('#arms').scrollIntoView(); scrollBy(0, -24)")
        screens.append(page.screenshot())
    picture = Image.new("RGB", (2 * WIDTH, HEIGHT), "white")
    for place, screen in enumerate(screens):
        picture.paste(Image.open(io.BytesIO(screen)), (place * WIDTH, 0))
    picture.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main()

"""Open HTML in Chromium, and check that it suits both a phone and a laptop."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from programs import chromium

WINDOWS = ((375, 740), (1280, 800))

# Lists what scrolls sideways, spills from its box, is cut off, or lies outside the window.
_MISFITS = """async () => {
    await new Promise(requestAnimationFrame); // after the page's own answer to a resize
    const root = document.documentElement, faults = [];
    if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
    for (const part of document.body.querySelectorAll("*")) {
        const box = part.getBoundingClientRect(), style = getComputedStyle(part);
        if (!part.checkVisibility() || !box.width) continue;
        const name = `<${part.localName}> ${part.textContent.slice(0, 40)}`;
        if (box.left < -1 || box.right > root.clientWidth + 1) faults.push(`outside: ${name}`);
        if (!(part instanceof HTMLElement) || part.matches("input, select")) continue;
        if (part.scrollWidth > part.clientWidth + 1) faults.push(`too wide: ${name}`);
        const hides = ["hidden", "clip"].includes(style.overflowY);
        if (hides && part.scrollHeight > part.clientHeight + 1) faults.push(`cut off: ${name}`);
    }
    return faults;
}"""


@contextmanager
def launched():
    """Start a browser. That is slow, so share one among a module's tests."""
    path = chromium()
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def offline_page(browser, folder):
    """Yield a function that opens some HTML from a file, and returns the page.

    Any error in the console, or any other request, fails the test.
    """
    page, faults, file = browser.new_page(offline=True), [], folder / "page.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda sent: sent.url == file.as_uri() or faults.append(sent.url))

    def show(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    try:
        yield show
    finally:
        page.close()
    assert not faults, faults


def assert_fits(page):
    """Check that the page, as it stands, neither clips nor scrolls sideways in either window."""
    for width, height in WINDOWS:
        page.set_viewport_size({"width": width, "height": height})
        faults = page.evaluate(_MISFITS)
        assert not faults, f"at {width} pixels: {faults[:8]}"

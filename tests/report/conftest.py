import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import require_programs


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))

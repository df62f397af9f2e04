"""The page of `--report`, in Chromium. Each test leaves screenshots in its folder."""

import os
import shutil
import sys

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from support.planning import COMMAND, launcher
from support.processes import run_command

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver"),
]

OFFLINE = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-breakpad"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]

TRAINING = """\
import sys
import torch
from torch import distributed, nn

width, depth, batch = map(int, sys.argv[1:])
distributed.init_process_group("nccl")
torch.cuda.set_device(distributed.get_rank())
layers = [nn.TransformerEncoderLayer(width, 8, 4 * width) for _ in range(depth)]
model = nn.Sequential(*layers).to("cuda", torch.bfloat16)
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(3):
    inputs = torch.randn(width, batch, width, device="cuda", dtype=torch.bfloat16)
    loss = model(inputs).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
distributed.destroy_process_group()
"""

CRASHING = """\
import torch

def build():
    scale = torch.ones(4, dtype=torch.float64).cuda().tanh()
    mean = torch.ones(4, device="cuda").double().mean()
    import transformer_engine.pytorch as te
    return te.Linear(4, 4)

build()
"""

# The lowest ratio of any text to what is behind it, as WCAG 2 defines it.
CONTRAST = """
const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
const light = colours => {
  for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
    .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
return Math.min(...[...document.body.querySelectorAll("*")]
  .filter(e => e.checkVisibility() && [...e.childNodes].some(n => n.data?.trim()))
  .map(e => light(behind(e)) / light([getComputedStyle(e).color]))
  .map(ratio => Math.max(ratio, 1 / ratio)));
"""


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in OFFLINE + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as chromium:
        yield chromium


def show(browser, folder, subcommand, *words):
    """Open the command's page, and check all that holds for any page."""
    command = [COMMAND, subcommand, "--report", "page.html", *words]
    run_command(command, cwd=folder, check=False, env={"GLOO_SOCKET_IFNAME": "lo"})
    browser.get((folder / "page.html").as_uri())
    assert browser.get_log("browser") == []
    assert not browser.find_elements(
        By.CSS_SELECTOR, "script, link, [src], a[href]:not([href^='#'])"
    )
    for link in browser.find_elements(By.CSS_SELECTOR, "a[href]"):
        assert browser.find_elements(By.CSS_SELECTOR, link.get_dom_attribute("href"))
    for width, scheme in (375, "light"), (1100, "dark"), (1100, "light"):
        screen = {"width": width, "height": 1500, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": media})
        browser.save_screenshot(folder / f"{scheme}-{width}.png")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.execute_script(CONTRAST) >= 4.5


def texts(browser, selector):
    shown = (element.text for element in browser.find_elements(By.CSS_SELECTOR, selector))
    return list(filter(None, shown))


def test_a_clean_job(browser, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    show(browser, tmp_path, "run", "--", *launcher(2), "train.py", 128, 2, 8)
    assert texts(browser, "h1") == ["Runs"] and not texts(browser, ".finding")
    assert texts(browser, "figcaption b") == ["npu:0", "npu:1"]
    assert "all_reduce" in texts(browser, "#traffic td")
    for area in browser.find_elements(By.CSS_SELECTOR, "svg path"):
        assert area.size["width"] > 300 and area.size["height"] > 30


def test_a_crashed_job(browser, tmp_path):
    (tmp_path / "train.py").write_text(CRASHING)
    show(browser, tmp_path, "run", "--", sys.executable, "train.py")
    assert texts(browser, "h1") == ["Did not finish"]
    assert texts(browser, ".where code") == ["train.py:6", "train.py:5", "train.py:4"]
    assert "import transformer_engine.pytorch as te" in texts(browser, "#error .marked")[0]
    assert not texts(browser, "#error td")
    browser.find_element(By.CSS_SELECTOR, "#error details details summary").click()
    assert texts(browser, "#error td")[:2] == ["train.py:9", "build()"]


def test_a_plan_that_does_not_fit(browser, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    show(browser, tmp_path, "plan", "--ranks", 64, "--", sys.executable, "train.py", 4096, 24, 4)
    assert texts(browser, "h1")[0].startswith("Does not fit")
    assert {"parameters", "optimizer state", "activations"} < set(texts(browser, ".pair td"))
    capacity, last = (
        browser.find_element(By.CSS_SELECTOR, f".stack {part}").rect
        for part in ("em", "span:last-of-type")
    )
    assert capacity["x"] + capacity["width"] < last["x"] + last["width"]
    assert "ranks 0-63" in texts(browser, "#traffic td")


def test_a_thousand_findings_fit_a_few_screens_and_each_can_be_reached(browser, tmp_path):
    lines = ["import cupy", "import pycuda", "torch.cuda.nccl.version()", '"cuda" in str(x.device)']
    for number in range(50):
        (tmp_path / f"part_{number}.py").write_text("\n".join(["import torch", *lines * 5]))
    show(browser, tmp_path, "check", ".")
    assert texts(browser, "nav b")[0] == "1,000"
    assert browser.execute_script("return document.documentElement.scrollHeight") < 2500
    for summary in browser.find_elements(By.CSS_SELECTOR, "details details summary"):
        summary.click()
    places = "return [...document.querySelectorAll('.finding td:first-child')]"
    assert len(set(browser.execute_script(f"{places}.map(cell => cell.innerText)"))) == 1000


def test_paths_commands_messages_and_source_stay_text(browser, tmp_path):
    name, line = "<img src=x>{{.}}&amp;'.py", "raise OSError('</title></pre><script>1</script>')"
    (tmp_path / name).write_text(line)
    show(browser, tmp_path, "run", "--", sys.executable, name, "<h1>" + "long" * 200)
    assert texts(browser, "h1") == ["Did not finish"]
    assert texts(browser, ".where code") == [f"{name}:1"]
    assert line in texts(browser, ".marked")[0]
    assert texts(browser, ".what") == ["OSError: </title></pre><script>1</script>"]

"""Walks the pages in Chromium, on models that transformers and ONNX wrote."""

import re

import numpy as np
import onnx
import pytest
import torch
import transformers
from playwright.sync_api import expect

import tensorkeep
from browsers import Tab, chromium
from harness import BIN
from hubs import Hub
from samples import safetensors_file, write_folder
from tokens import entry, secret_of, write_tokens

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'"
TOKENS = [
    entry("root", {"*": "admin"}),
    entry("release", {"team": "write", "lab": "read"}),
    entry("trainer", {"team": "write"}),
    entry("reader", {"team": "read"}),
    entry("newcomer", {"empty": "read"}),
    entry("<b>name</b>", {"odd": "write"}),
]
CARD = """---
license: mit
---
# A small BERT

It is **tuned**, as [the paper](https://example.org/paper) says.

| Task | F1 |
|---|---|
| NER | 0.91 |
"""
QUERY = "encoder.layer.1.attention.self.query.weight"
BROKEN = "encoder.layer.2.output.dense.weight"
EVERY_VIEW = [
    "",
    "store",
    *(f"model/team/bert?tab={tab}" for tab in ("card", "history", "lineage")),
    "model/team/bert?tab=tags&tag=prod",
    f"version/team/bert@2?tensor={QUERY}",
    *(f"version/team/bert@2?tab={tab}" for tab in ("files", "lineage", "about")),
    "version/team/graph?tab=graph",
    "compare/team/bert@2",
]


def client_of(hub, name):
    return tensorkeep.Client(hub.address, token=secret_of(name))


def store_berts(root, folder):
    """Returns the weights of the tuned one."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=300, num_hidden_layers=3, **sizes)
    )
    model.save_pretrained(write_folder(folder, {"README.md": CARD.encode()}))
    root.push(folder, "lab/base")
    root.promote("lab/base", "team/bert:prod", message="First release")
    weights = model.state_dict()
    weights[QUERY] *= 1.25
    weights[BROKEN][3, 4] = torch.nan
    model.save_pretrained(folder)
    root.push(folder, "team/bert", base="team/bert@1", metadata={"lr": "3e-4"})
    root.set_notes("team/bert@2", {"f1": "0.91"})
    root.protect("team/", "prod", by="release")
    return weights


def onnx_file(name):
    make = onnx.helper
    nodes = [
        make.make_node("MatMul", ["x", name], ["h"], name),
        make.make_node("Relu", ["h"], ["y"]),
    ]
    x, y = (
        make.make_tensor_value_info(v, onnx.TensorProto.FLOAT, [1, 2]) for v in "xy"
    )
    weight = onnx.numpy_helper.from_array(np.eye(2, dtype=np.float32), name)
    return make.make_model(
        make.make_graph(nodes, "g", [x], [y], [weight])
    ).SerializeToString()


def store_hostile(client, folder):
    card = f"# {HOSTILE}\n- {HOSTILE}\n\n"
    card += "[a](javascript:alert) ![b](http://127.0.0.1:9/b.png)"
    for scale in (1, 2):
        files = {
            "README.md": card.encode(),
            "model.safetensors": safetensors_file(
                {HOSTILE: np.full(3, scale, np.float32)}
            ),
            "graph.onnx": onnx_file(HOSTILE),
            "<img src=x onerror=alert(4)>.html": HOSTILE.encode() * scale,
        }
        options = {"metadata": {HOSTILE: HOSTILE}, "parents": ["https://a.example/<i>"]}
        client.push(write_folder(folder, files), "odd/m:t", message=HOSTILE, **options)
    client.set_notes("odd/m", {HOSTILE: HOSTILE})


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    tokens = write_tokens(folder / "tokens.json", *TOKENS)
    with Hub(folder, "--tokens", tokens) as hub, client_of(hub, "root") as hub.root:
        hub.weights = store_berts(hub.root, folder / "bert")
        hub.root.push(
            write_folder(folder / "graph", {"m.onnx": onnx_file("w")}), "team/graph"
        )
        with client_of(hub, "<b>name</b>") as odd:
            store_hostile(odd, folder / "odd")
        yield hub


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def new_tab(browser, registry):
    tabs = []

    def new(hub=registry, **options):
        tabs.append(Tab(browser, hub, **options))
        return tabs[-1]

    yield new
    for each in tabs:
        each.page.close()
        assert each.faults == []


@pytest.fixture
def tab(new_tab):
    return new_tab().sign_in("root")


def test_models_are_searched_and_lead_to_a_card(tab):
    tab.page.get_by_label("Search by name").fill("BER")
    expect(tab.page.locator("tbody tr")).to_have_count(1)
    assert tab.page.url.endswith("#/?q=BER")
    tab.link("team/bert").click()
    card = tab.page.locator("article")
    expect(card.get_by_role("heading")).to_have_text("A small BERT")
    expect(card.get_by_role("link")).to_have_attribute(
        "href", "https://example.org/paper"
    )
    expect(card.get_by_role("cell")).to_have_text(["NER", "0.91"])
    expect(card).not_to_contain_text("license")
    expect(tab.fact("lr")).to_have_text("3e-4")
    expect(tab.fact("f1")).to_have_text("0.91")


def test_the_lines_to_load_a_model_work(new_tab, hub, repo, tmp_path):
    hub.push(repo, {"model.safetensors": safetensors_file({"w": np.ones(2)})})
    lines = new_tab(hub).open(f"model/{repo}").locator(".copy pre").all_inner_texts()
    cli, python, hugging_face = lines
    setup = f"cd {tmp_path}; PATH={BIN}:$PATH; export TENSORKEEP_SERVER={hub.address}"
    for command in (
        cli,
        f"python -c 'import tensorkeep; {python}[\"w\"]'",
        hugging_face,
    ):
        hub.run(tmp_path, "bash", "-ec", f"{setup}; unset HF_ENDPOINT; {command}")
    assert len(list(tmp_path.rglob("model.safetensors"))) == 2


def test_a_tensor_is_found_in_the_tree_and_shown(tab, registry):
    main = tab.open("version/team/bert@2")
    for group in ("encoder.layer.", "1.", "attention.", "self.", "query."):
        main.locator(
            f"details:not([open]) > summary code:text-is('{group}')"
        ).last.click()
        tab.settled()
    main.locator("a.entry", has_text="weight").first.click()
    expect(tab.fact("Type")).to_have_text("float32 [32, 32]")
    values = registry.weights[QUERY].double()
    shown = [float(number) for number in tab.fact("Range").inner_text().split(" to ")]
    shown += [
        float(tab.fact(name).inner_text()) for name in ("Mean", "Standard deviation")
    ]
    true = values.min(), values.max(), values.mean(), values.std(correction=0)
    assert shown == pytest.approx([float(value) for value in true], rel=1e-3)
    bins = main.locator(".histogram title").all_text_contents()
    assert list(map(int, bins)) == np.histogram(values, len(bins))[0].tolist()

    tab.page.reload()
    expect(main.locator(".tree [aria-current=true]")).to_contain_text("weight")
    expect(main.get_by_role("heading", name=QUERY)).to_be_visible()


def test_a_comparison_shows_what_changed_and_leads_to_the_nan(tab):
    main = tab.open("compare/team/bert@2")
    expect(main).to_contain_text("2 of 55 tensors differ")
    expect(tab.link(f"{QUERY}: Changed by 20%")).to_be_visible()
    main.locator("a.alarm").click()
    expect(tab.fact("NaNs")).to_have_text("1")
    pixels = main.locator("canvas").evaluate(
        "c => [...c.getContext('2d').getImageData(0, 0, 64, 32).data]"
    )
    alarms = (np.reshape(pixels, (32, 64, 4)) == [0xE5, 0x09, 0x3A, 255]).all(axis=2)
    assert np.argwhere(alarms).tolist() == [[3, 4]]


def test_files_graphs_and_lineage(tab):
    main = tab.open("version/team/bert@2?tab=files")
    with tab.page.expect_download() as download:
        main.locator(".entry", has_text="README.md").get_by_role("button").click()
    assert download.value.path().read_text() == CARD

    boxes = main.locator(".diagram text:not(.faint)")
    tab.open("version/team/graph")
    tab.link("Graph").click()
    expect(boxes).to_have_text(["MatMul", "Relu"])
    tab.open("version/team/bert@1?tab=lineage")
    expect(boxes).to_have_text(["lab/base@1", "team/bert@1", "team/bert@2"])
    expect(main.locator(".diagram path")).to_have_count(2)


def test_the_store_shows_savings_quotas_and_health(tab, registry):
    registry.root.set_quota("team", 1 << 30)
    main = tab.open("store")
    expect(main).to_contain_text(re.compile(r"Saved by dedup: [1-9][\d.]* KiB"))
    expect(main.locator("tr", has_text="team")).to_contain_text("of 1.0 GiB")
    expect(main.locator("tr", has_text="cpu")).to_be_visible()
    expect(tab.fact("Damage")).to_have_text("None known")


def test_a_token_sees_only_what_it_may_read(new_tab):
    tab = new_tab()
    tab.open("model/team/bert")
    tab.page.get_by_label("Token").fill("wrong")
    tab.button("Sign in").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("token")

    tab.sign_in("reader")
    for view in EVERY_VIEW:
        main = tab.open(view)
        assert main.get_by_role("alert").count() == 0, view
        assert not re.search("lab/|odd|Undo|New tag", main.text_content()), view
    expect(tab.open("model/lab/base").get_by_role("alert")).to_contain_text(
        "lacks read"
    )
    assert tab.page.context.cookies() == []
    tab.button("Sign out").click()
    expect(tab.page.get_by_label("Token")).to_be_focused()
    expect(tab.open().get_by_label("Token")).to_be_visible()


def test_those_who_may_move_tags_and_restore(new_tab, registry):
    root, model = registry.root, "team/changing"
    for ref in (f"{model}:prod", model, model):
        root.put(ref, np.ones(1))
    root.delete(f"{model}@3")
    trainer = new_tab().sign_in("trainer")
    expect(trainer.open(f"model/{model}?tab=tags")).to_contain_text(
        "Moved by admins, release"
    )
    expect(trainer.button("Move")).to_have_count(0)

    tab = new_tab().sign_in("release")
    main, dialog = (
        tab.open(f"model/{model}?tab=tags&tag=prod"),
        tab.page.get_by_role("dialog"),
    )
    tab.button("Move").click()
    dialog.get_by_label("Version").fill("2")
    dialog.get_by_label("Message").fill("Better")
    tab.page.keyboard.press("Enter")
    expect(main.locator("tr", has_text="Better")).to_contain_text("release")
    assert root.resolve(f"{model}:prod").number == 2

    tab.button("Undo").click()
    root.tag(f"{model}@1", "prod")
    dialog.get_by_role("button", name="Undo").click()
    expect(dialog.get_by_role("alert")).to_contain_text("is on @1")
    tab.open(f"model/{model}?tab=tags")
    tab.button("Undo").click()
    dialog.get_by_role("button", name="Undo").click()
    expect(tab.link("@2")).to_be_visible()

    tab.link("History").click()
    tab.button("Restore").click()
    dialog.get_by_role("button", name="Restore").click()
    expect(tab.link("@3")).to_be_visible()


@pytest.mark.parametrize(
    "view",
    [
        "model/odd/m",
        "model/odd/m?tab=history",
        "model/odd/m?tab=tags&tag=t",
        f"version/odd/m?tensor={HOSTILE}",
        "version/odd/m?tab=files",
        "version/odd/m?tab=graph",
        "version/odd/m?tab=lineage",
        "compare/odd/m",
        f"?q={HOSTILE}",
    ],
)
def test_users_text_stays_text(new_tab, view):
    main = new_tab().sign_in("<b>name</b>").open(view)
    expect(main).to_contain_text(re.compile("<img src=x onerror|<i>"))
    assert main.get_by_role("alert").count() == 0
    assert (
        main.page.locator("main :is(img, script, i), b, [href^=javascript]").count()
        == 0
    )


def test_the_policy_stops_a_script_that_did_get_in(tab):
    with pytest.raises(Exception, match="TrustedHTML"):
        tab.page.evaluate("text => { document.body.innerHTML = text }", HOSTILE)
    assert not tab.page.evaluate(
        "fetch('http://127.0.0.1:1').then(() => true, () => false)"
    )
    assert "connect-src" in " ".join(tab.faults)
    tab.faults.clear()


def test_empty_loading_and_error_states(new_tab):
    expect(new_tab().sign_in("newcomer").settled()).to_contain_text("No models yet")
    tab = new_tab().sign_in("root")
    expect(tab.open("version/team/absent").get_by_role("alert")).to_contain_text(
        "not found"
    )
    expect(tab.open("nowhere")).to_have_text("There is no such page.")

    held = []
    tab.page.route("**/ListModels", lambda route: held.append(route), times=1)
    tab.link("Models").click()
    expect(tab.page.get_by_role("status")).to_have_text("Loading…")
    while not held:
        tab.page.wait_for_timeout(10)
    held[0].abort()
    expect(tab.page.get_by_role("alert")).to_contain_text("cannot be reached")
    tab.button("Try again").click()
    expect(tab.link("team/bert")).to_be_visible()


def test_a_long_list_comes_in_pages_and_by_keyboard(new_tab, hub, namespace):
    with hub.client() as client:
        for number in range(51):
            client.put(f"{namespace}/m{number:02}", np.ones(1))
    tab = new_tab(hub)
    rows = tab.open(f"?q={namespace}").locator("tbody tr")
    expect(rows).to_have_count(50)
    tab.link("@1").last.focus()
    for key in ("Tab", "Enter"):
        tab.page.keyboard.press(key)
    expect(tab.link(f"{namespace}/m50")).to_be_focused()
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(f"{namespace}/m50")


def test_every_view_fits_a_phone_in_the_dark(new_tab):
    tab = new_tab(viewport={"width": 360, "height": 700}, color_scheme="dark").sign_in(
        "root"
    )
    for view in EVERY_VIEW:
        tab.open(view)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, view
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(15, 19, 26)")

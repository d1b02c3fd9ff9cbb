"""docs/api.md is made from the docstrings. Write it again with: python tests/test_api_page.py"""

import inspect
from pathlib import Path

import finefield

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """# The Python interface

These names of `finefield` are public, as are `finefield.__version__` and the deeper ones that other
pages of this manual show. The rest may change in any release.
`help()` describes each one's arguments.
"""


def entry(name, thing):
    summary = inspect.getdoc(thing).split("\n\n")[0].replace("\n", " ")
    if name in ("Downscaler", "InputError"):  # users do not call these
        return f"## `{name}`\n\n{summary}\n"
    signature = inspect.signature(thing)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    bare = [p.replace(default=...) if inspect.isfunction(p.default) else p for p in bare]
    arguments = str(inspect.Signature(bare)).replace("Ellipsis", "...")
    return f"## `{name}`\n\n`{name.split('.')[-1]}{arguments}`\n\n{summary}\n"


def page():
    public = {name: getattr(finefield, name) for name in finefield.__all__}
    for name in vars(finefield.Downscaler):
        if name.startswith(("downscale", "learn")):
            public[f"Downscaler.{name}"] = getattr(finefield.Downscaler, name)
    return "\n".join([INTRODUCTION, *(entry(name, public[name]) for name in sorted(public))])


def test_the_page_is_that_of_todays_docstrings():
    assert PAGE.read_text("utf-8") == page(), __doc__


def test_a_notebook_shows_the_public_names_and_short_reprs(model, sample):
    assert {"load_model", "plot", "__version__"} <= set(dir(finefield))
    assert all(getattr(finefield, name) for name in dir(finefield))
    assert repr(model) == f"<Downscaler 'temperature': temperature, weights {model.fingerprint}>"
    assert repr(sample) == "<Testbed: 4 fields of temperature, 621 x 1405 cells>"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

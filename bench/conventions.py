"""How long `check` takes for a project of 1,000 objects whose conventions use every built-in rule."""

import shutil
from pathlib import Path
from statistics import median

from tools import Tools, measure

CONVENTIONS = """\
names = { transformation = "{from}_to_{to}", load = "{transformation}_delta", field = "[a-z][a-z0-9_]*" }
lengths = { source = 30, journal = 30, store = 30, cube = 30, view = 30, transformation = 60, load = 70, field = 20 }
requires = { layer = true, description = true }
levels = { unmatched = "error", unused = "error" }

[layer.inbound]
names = { source = "src_[a-z0-9]+", journal = "raw_[a-z0-9]+" }
fed_by = ["source"]
looks_up = []
grants = []

[layer.core]
names = { store = "{layer}_[a-z0-9]+" }
fed_by = ["inbound"]
looks_up = ["core"]
grants = ["read"]
requires.fields = { plant = "text(4)" }
requires.steps = [{ phase = "start", action = "upper", field = "plant" }]

[layer.mart]
names = { cube = "{layer}_[a-z0-9]+", view = "v_[a-z0-9]+" }
fed_by = ["core"]
requires.test = ["cube"]

[[exempt]]
object = "store.Plants"
rule = "names"
reason = "read by name from outside"
"""
MASTER = """
[source.src_plants]
layer = "inbound"
description = "Plants"
files = "inbox/plants/*.csv"
delivers = "snapshot"
fields = { plant = "text(4)", country = "text(2)" }

[store.Plants]
layer = "core"
description = "Plants"
like = "src_plants"
key = ["plant"]

[transformation.src_plants_to_Plants]
from = "src_plants"
to = "Plants"
"""
FLOW = """
[source.src_@]
layer = "inbound"
description = "Extract @"
files = "inbox/@/*.csv"
delivers = "after-images"
fields = { doc = "text(10)", item = "integer", plant = "text(4)", vendor = "text(10)", amount = "decimal(17,2)" }
measures = ["amount"]

[journal.raw_@]
layer = "inbound"
description = "Memory of @"
like = "src_@"

[store.core_@]
layer = "core"
description = "Items of @"
like = "src_@"
fields = { country = "text(2)" }
key = ["doc", "item"]

[cube.mart_@]
layer = "mart"
description = "Totals of @"
key = ["plant"]
fields = { plant = "text(4)", amount = "decimal(17,2)" }

[view.v_@]
layer = "mart"
description = "Large totals of @"
sql = "select plant, amount from mart_@ where amount > 100"

[transformation.src_@_to_raw_@]
from = "src_@"
to = "raw_@"

[transformation.raw_@_to_core_@]
from = "raw_@"
to = "core_@"

[transformation.core_@_to_mart_@]
from = "core_@"
to = "mart_@"

[load.core_@_to_mart_@_delta]
transformation = "core_@_to_mart_@"

[chain.run_@]
steps = [{ name = "load", load = "src_@_to_raw_@+" }]
"""


def compare(tools: Tools, work: Path, repeats: int) -> None:
    """Each of 100 flows has ten objects, and the master data has three."""
    root, names = work / "conventions", [f"f{number:04}" for number in range(100)]
    files = {
        "afterimage.toml": 'include = ["flows/*.toml"]\n' + MASTER,
        "conventions.toml": CONVENTIONS,
        "customizing/conversions.csv": "transformation,phase,seq,field,action\n*_to_core_*,start,10,plant,upper\n"
        "src_plants_to_Plants,start,10,plant,upper\n"
        + "".join(f"raw_{name}_to_core_{name},start,20,vendor,alpha_in\n" for name in names),
        "customizing/lookups.csv": "transformation,phase,seq,table,where,fields\n"
        "*_to_core_*,end,10,Plants,plant = row.plant,country\n",
    }
    for name in names:
        files[f"flows/{name}.toml"] = FLOW.replace("@", name)
        files[f"tests/{name}/inbox/{name}/1.csv"] = "doc,item,plant,vendor,amount\n1,1,p1,7,5\n"
        files[f"tests/{name}/expected/mart_{name}.csv"] = "plant,amount\nP1,5\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    seconds = median(measure(tools.binary, "-C", root, "check").seconds for _ in range(3 * repeats))
    print(f"`check` takes {seconds:.3f} s for {10 * len(names) + 3:,} objects.")
    shutil.rmtree(root)

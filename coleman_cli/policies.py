"""`coleman policies`."""

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_text
from coleman_core.policies.catalog import build_catalog


def list_policies(json: JsonOption = False) -> None:
    catalog = build_catalog()
    if json:
        print_json({**catalog})
        return
    for kind, entries in catalog.items():
        print_text(kind.capitalize())
        for entry in entries:
            print_text(f"  {entry['name']}: {entry['summary']}")
            for parameter in entry["parameters"]:
                overrides = "".join(f", {value:g} with {name}" for name, value in parameter["by_reward"].items())
                print_text(f"      {parameter['name']}={parameter['default']:g}{overrides}: {parameter['meaning']}")
